package conformance

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

// From returns the suite with a checkpoint.
func (s Suite) From(archive []byte) *Suite {
	s.Checkpoint = &tiers.Checkpoint{SHA256: fmt.Sprintf("%x", sha256.Sum256(archive)), Open: func() io.Reader { return bytes.NewReader(archive) }}
	return &s
}

func (b Box) trySave(to io.Writer) error { return b.Sandbox.(tiers.Saver).Save(b.t.Context(), to) }

// save returns the sandbox's archive, and the names in it.
func (b Box) save() (archive []byte, names []string) {
	b.t.Helper()
	var buffer bytes.Buffer
	must(b.t, b.trySave(&buffer))
	for r := tar.NewReader(bytes.NewReader(buffer.Bytes())); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return buffer.Bytes(), names
		}
		must(b.t, err)
		names = append(names, header.Name)
	}
}

func lacksCheckpoints(t *testing.T, s *Suite) {
	s.From(testbed.Tar(t)).Refused(t, "", nil)
	if err := s.Create(t, "", nil).trySave(io.Discard); !errors.As(err, new(*tiers.Refusal)) {
		t.Errorf("Save gave %v, want a refusal", err)
	}
}

var checkpoints = cases{
	"a checkpoint has the job's own files, and each fork of it stands alone": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		plant(t, dir, "hosts")
		mounted := ""
		if s.claims.has(rowMounts) {
			mounted = mountOf(dir, "/workspace/data", false)
		}
		first := s.Create(t, mounted, nil)
		first.Want("", `mkdir -p d/e closed && echo a > d/a && ln d/a hard && ln -s "$1" link && echo > gone && echo > d/e/old && echo w > .wh.name &&
			echo c > closed/c && chmod 0 closed/c closed && chmod 4750 d/a && touch -d @1000000000 d/a && perl -MPOSIX -e 'mkfifo "pipe", 0600 or die' &&
			head -c 3000000 /dev/zero > big && echo h > "$HOME/h" && echo t > /tmp/t && echo v > /var/tmp/v && echo > /dev/shm/s`, dir)
		archive, names := first.save()
		want := "home/ home/nobody/ home/nobody/h tmp/ tmp/t var/ var/tmp/ var/tmp/v workspace/ workspace/.wh.name workspace/big workspace/closed/ " +
			"workspace/closed/c workspace/d/ workspace/d/a workspace/d/e/ workspace/d/e/old workspace/gone workspace/hard workspace/link"
		if slices.Sort(names); strings.Join(names, " ") != want {
			t.Errorf("it holds %v", names)
		}

		const small = "resource_limits: {max_disk_mb: 1}"
		second := s.From(archive).Create(t, small, nil)
		second.Want("750 2 1000000000 a w h t v "+dir, `echo $(stat -c '%a %h %Y' d/a) $(cat hard .wh.name "$HOME/h" /tmp/t /var/tmp/v) $(readlink link)`)
		must(t, second.WriteFile(t.Context(), "d/given", 0o644, strings.NewReader("given")))
		second.Want("", `rm -r gone d/e && mkdir d/e && echo > d/e/new && echo more >> /tmp/t`)
		files, err := second.Files()
		must(t, err)
		if got, err := fs.ReadFile(files, "d/a"); string(got) != "a\n" {
			t.Errorf("got %q, %v", got, err)
		}
		again, _ := second.save()
		must(t, second.Kill())
		if usage, err := second.Usage(); err != nil || usage.Disk > 1<<20 {
			t.Errorf("the checkpoint counts as the job's: %+v, %v", usage, err)
		}

		s.From(again).Create(t, "", nil).Want("new t more given c 3000000", `[ ! -e gone ] && [ hard -ef d/a ] && chmod 700 closed closed/c &&
			echo $(ls -A d/e; cat /tmp/t d/given; echo; cat closed/c; stat -c %s big)`)
	},
	"what root has set up shows read-only to another user": func(t *testing.T, s *Suite) {
		// Without an image, one id can write only at the top of a system folder.
		whole, paths := s.Image != nil || s.hasManyIDs(), ""
		if !whole {
			paths = ", writable_paths: [/usr/bin, /opt/new]"
		}
		setup := s.Create(t, "{user: root, filesystem_config: {mode: read_write"+paths+"}}", nil)
		setup.Want("", `rm /usr/bin/yes && printf '#!/bin/sh\necho tool' > /usr/bin/tool && chmod 755 /usr/bin/tool &&
			mkdir -p /opt/new && echo opt > /opt/new/f && touch -d @1000000000 /opt/new/f && echo root > mine`)
		user, name := "", "nobody"
		if whole {
			setup.Want("", `echo added:x:1234:1234::/home/added:/bin/sh >> /etc/passwd && rm /etc/protocols`)
			user, name = "user: added", "added"
		}
		archive, names := setup.save()
		if slices.Contains(names, "etc/hosts") || slices.Contains(names, "etc/group") || slices.Contains(names, "bin") {
			t.Errorf("it holds what sbx made: %v", names)
		}

		const probe = `[ ! -e /usr/bin/yes ] && ! ls /usr/bin | grep -x yes && echo $(tool; cat /opt/new/f mine; stat -c %Y /opt/new/f)`
		job := s.From(archive).Create(t, user, nil)
		job.Want("tool opt root 1000000000", probe)
		job.Want(name, `echo > new && echo > "$HOME/new" && echo > /tmp/new && whoami`)
		job.Refuses(`echo > /usr/bin/tool || echo > /usr/bin/new || echo > /opt/new/f || echo > /opt/new/new || echo > /new`)
		if s.hasManyIDs() {
			job.Want("0 0", `echo $(stat -c %u mine /opt/new/f)`)
		}
		if whole {
			job.Refuses(`cat /etc/protocols`)
		}
		again, _ := job.save()
		sealed := s.From(again).Create(t, "filesystem_config: {mode: none}", nil)
		sealed.Want("tool opt root 1000000000", probe)
		sealed.Refuses(`echo > new || echo > /tmp/new`)
	},
	"files that no archive can hold are an error": func(t *testing.T, s *Suite) {
		b := s.Create(t, "resource_limits: {max_disk_mb: 8}", nil)
		for _, script := range []string{
			`perl -e 'for (1..3) { open F, ">sparse$_"; truncate F, 7 << 20 or die }'`,
			`rm sparse* && perl -e 'mkdir "d" and chdir "d" or die for 1..520'`,
		} {
			if b.Want("", script); !errors.Is(b.trySave(io.Discard), tiers.ErrUnsavable) {
				t.Errorf("%s: got %v", script, b.trySave(io.Discard))
			}
		}
	},
	"nothing in a checkpoint leads to the host or has a say in how its sandbox starts": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		secret := plant(t, t.TempDir(), "secret")
		plant(t, dir, "mine")
		hostile := s.From(testbed.Tar(t,
			testbed.File("dev/sbx-agent/in-container", "#!/bin/sh\nexit 1").With(0o755, 0), testbed.File("proc/1/planted", ""),
			testbed.Symlink("peek", secret), testbed.Symlink("data", dir+"/made"), testbed.Symlink("var", s.DataDir),
			testbed.Symlink("etc/hosts", secret), testbed.Symlink("workspace/link", secret), testbed.File("tmp", "a file"),
		))
		b := hostile.Create(t, mountOf(dir, "/data/in", false), nil)
		b.Want("mine", `echo > /tmp/f && echo > /var/tmp/f && cat /data/in/mine`)
		b.Refuses(`cat /peek || cat /etc/hosts || cat link || ls /var/run || ls /proc/1/planted || ls /proc/scratch`)
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("made on the host: %v", entries)
		}
		hostile.Checkpoint.SHA256 = strings.Repeat("0", 64)
		if _, err := hostile.Try(t, "", nil); !errors.Is(err, tiers.ErrCheckpointDigest) {
			t.Errorf("with another digest: %v", err)
		}
	},
}
