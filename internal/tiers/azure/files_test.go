package azure

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"sbx/capability"
	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

func TestManyFilesCostFewCalls(t *testing.T) {
	fake, s := fresh(t)
	b, before := s.Create(t, "", nil), fake.Calls()
	const many = 500
	for i := range many {
		must(t, b.WriteFile(t.Context(), fmt.Sprint("in/", i), 0o644, strings.NewReader(fmt.Sprint("in/", i))))
	}
	files, err := b.Files()
	must(t, err)
	names, err := fs.Glob(files, "in/*")
	for _, name := range names {
		if got, err := fs.ReadFile(files, name); string(got) != name {
			t.Errorf("%s has %q, %v", name, got, err)
		}
	}
	if calls := fake.Calls() - before; err != nil || len(names) != many || calls > many/5 {
		t.Errorf("%d files took %d calls, %v", len(names), calls, err)
	}
}

func TestTheViewIsAFileSystem(t *testing.T) {
	_, s := fresh(t)
	b, large := s.Create(t, "", nil), make([]byte, 9<<20)
	_, _ = rand.Read(large)
	must(t, b.WriteFile(t.Context(), "large", 0o644, bytes.NewReader(large)))
	b.Want("", `mkdir d && echo text > d/f && ln -s f d/link && mkfifo pipe && echo > locked && chmod 0 locked`)
	files, err := b.Files()
	must(t, err)
	if got, err := fs.ReadFile(files, "large"); !bytes.Equal(got, large) {
		t.Errorf("got %d other bytes, %v", len(got), err)
	}
	for name, want := range map[string]error{"pipe": fs.ErrInvalid, "locked": fs.ErrPermission, "missing": fs.ErrNotExist, "../x": fs.ErrInvalid} {
		if _, err := files.Open(name); !errors.Is(err, want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if !testing.Short() { // it makes hundreds of calls
		folder, err := fs.Sub(files, "d")
		must(t, errors.Join(err, fstest.TestFS(folder, "f", "link")))
	}
}

func TestPathsThatCollideFailAtTheirOwnWrite(t *testing.T) {
	_, s := fresh(t)
	for name, want := range map[string]error{"file/x": syscall.ENOTDIR, "saved/x": syscall.ENOTDIR, "folder": fs.ErrExist, strings.Repeat("n", 300): syscall.ENAMETOOLONG} {
		b := s.From(testbed.Tar(t, testbed.File("workspace/saved", ""))).Create(t, "", nil)
		for _, name := range []string{"file", "folder/file"} {
			must(t, b.WriteFile(t.Context(), name, 0o644, strings.NewReader("")))
		}
		if err := b.WriteFile(t.Context(), name, 0o644, strings.NewReader("")); !errors.Is(err, want) {
			t.Errorf("%.20s: got %v, want %v", name, err, want)
		}
	}
}

func TestACheckpointStaysInTheJobsFolders(t *testing.T) {
	_, s := fresh(t)
	for _, entry := range []testbed.Entry{testbed.File(".sbx/relay.py", ""), testbed.File("workspace/../usr/bin/tool", ""), testbed.File("etc/.wh.passwd", "")} {
		_, err := s.From(testbed.Tar(t, entry)).Try(t, "", nil)
		refuses(t, err, "cannot start from a checkpoint that has changed")
	}
	through := s.From(testbed.Tar(t, testbed.Symlink("workspace/link", "/dev/shm"), testbed.File("workspace/link/f", "")))
	if _, err := through.Try(t, "", nil); !errors.Is(err, tiers.ErrBadCheckpoint) {
		t.Errorf("through a link: %v", err)
	}
	damaged := s.From(testbed.Tar(t, testbed.File("workspace/f", "")))
	damaged.Checkpoint.SHA256 = strings.Repeat("0", 64)
	if _, err := damaged.Try(t, "", nil); !errors.Is(err, tiers.ErrCheckpointDigest) {
		t.Errorf("with another digest: %v", err)
	}
}

func TestAGraderGetsWhatTheJobLeftAndNoWayToItsOwnFiles(t *testing.T) {
	_, s := fresh(t)
	c := parse(t, "workdir: /app")
	setup := create(t, s, tiers.Spec{Capability: c})
	prints(t, setup, "", `echo old > gone && ln gone "$HOME/linked" && echo old > /tmp/t`)
	var archive bytes.Buffer
	must(t, setup.(tiers.Saver).Save(t.Context(), &archive))
	checkpoint := s.From(archive.Bytes()).Checkpoint

	job := create(t, s, tiers.Spec{Capability: c, Checkpoint: checkpoint})
	prints(t, job, "", `rm gone && echo new > /tmp/t && head -c 3000000 /dev/zero > big && ln -s big fine && ln -s /grader/key direct && ln -s /proc/self/cwd/x winding`)
	must(t, job.Kill())
	small := *c
	small.Limits.MaxDiskMB = 1
	for folder, want := range map[string]string{"/app": "big fine old old key", "/": "big direct fine winding old new key"} {
		grader := create(t, s, tiers.Spec{Capability: &small, Checkpoint: checkpoint, Handover: &tiers.Handover{From: job, Folders: []string{folder}}})
		must(t, grader.WriteFile(t.Context(), "key", 0o644, strings.NewReader("key")))
		prints(t, grader, want, `echo $(ls; cat "$HOME/linked" /tmp/t /grader/key); printf 1 > /grader/score`)
		must(t, grader.Kill())
		files, err := grader.Files()
		must(t, err)
		score, err := fs.ReadFile(files, "score")
		if usage, _ := grader.Usage(); string(score) != "1" || usage.Disk > 1<<20 {
			t.Errorf("got %q, %v, with %+v", score, err, usage)
		}
	}
	prints(t, create(t, s, tiers.Spec{Capability: capability.Default(), Handover: &tiers.Handover{}}), "/grader", `ls -A; ls -d /grader`)
}
