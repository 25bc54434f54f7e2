package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/internal/tiers"
)

var ownRoot = cases{
	"the root holds only what is allowed": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("nobody sandbox /workspace", `echo $(whoami) $(uname -n) $(pwd)`)
		b.Want("", `for p in /root/* /run/* /sys/fs/cgroup/*.procs /var/lib /etc/shadow /etc/ssh /proc/host /proc/scratch /dev/kvm /dev/vd? /dev/vsock; do
			[ -e $p ] && echo $p; done; :`)
		b.Want("", `for d in /workspace /tmp /var/tmp /dev/shm "$HOME"; do cp /bin/true $d/t && $d/t || echo $d; done`)
		b.Want("", `for d in / /etc /usr /usr/bin /home; do (echo > $d/new) 2>/dev/null && echo $d; done; :`)
		if s.Tier.Name() != capability.TierGVisor { // as the manual says
			b.Refuses(`echo > /dev/new`)
		}
	},
	"a job has /dev/tty, and it is not the worker's terminal": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		if b.Refuses(`: < /dev/tty`); s.Tier.Name() != capability.TierGVisor { // as the manual says
			b.Want("", `[ -c /dev/tty ]`)
		}
	},
	"no sandbox sees another's files": func(t *testing.T, s *Suite) {
		s.Create(t, "workdir: /app/src", nil).Want("/app/src", `for d in . /tmp /var/tmp /dev/shm "$HOME"; do echo > $d/mine; done; pwd`)
		s.Create(t, "workdir: /app/src", nil).Want("", `for d in . /tmp /var/tmp /dev/shm "$HOME"; do ls -A $d; done`)
	},
}

var modeNone = cases{
	"mode none shows only what a program needs": func(t *testing.T, s *Suite) {
		dir := t.TempDir()
		plant(t, dir, "mine")
		local := s.Create(t, "filesystem_config: {mode: none}", &tiers.Caller{Dir: dir})
		local.Refuses(`cat mine`)
		job := s.Create(t, "filesystem_config: {mode: none}", nil)
		must(t, job.WriteFile(t.Context(), "input", 0o644, strings.NewReader("given")))
		job.Want("given", `cat input`)
		scripts := []string{`echo > new`, `echo > "$TMPDIR/new"`, `echo > "$HOME/new"`}
		if s.Image == nil {
			scripts = append(scripts, `cat /etc/passwd`)
		}
		for _, script := range scripts {
			local.Refuses(script)
			job.Refuses(script)
		}
	},
}

var privatePaths = cases{
	"a job's writable paths are private": func(t *testing.T, s *Suite) {
		host := t.TempDir()
		plant(t, host, "secret")
		file := fmt.Sprintf("filesystem_config: {mode: read_write, writable_paths: [/data/out, /usr/bin, logs, %q]}", host)
		b := s.Create(t, file, nil)
		b.Want("", `echo > /data/out/f && echo > /usr/bin/sbx-test && echo > logs/f && echo > "$1/f" && ls /usr/bin/perl > /dev/null`, host)
		b.Refuses(`cat "$1/secret"`, host)
		b.Refuses(`echo > /usr/sbx-test`)
		s.Create(t, file, nil).Want("", `ls /data/out; ls /usr/bin | grep sbx-test; :`)
		checkAbsent(t, "/usr/bin/sbx-test", filepath.Join(host, "f"))
	},
}

var writableRoot = cases{
	"a writable root is private": func(t *testing.T, s *Suite) {
		file := "filesystem_config: {mode: read_write}"
		if s.Image != nil { // whose files have owners
			file += "\nuser: root"
		}
		s.Create(t, file, nil).Want("", `mkdir /anywhere && echo > /anywhere/f && echo > /etc/sbx-test && echo > /usr/bin/sbx-test && [ ! -e /proc/host ]`)
		s.Create(t, file, nil).Refuses(`ls /anywhere || ls /etc/sbx-test || ls /usr/bin/sbx-test`)
		checkAbsent(t, "/anywhere", "/etc/sbx-test", "/usr/bin/sbx-test")
	},
	"a writable root without an image has what adduser needs, and none of it is the host's": func(t *testing.T, s *Suite) {
		b := s.in(nil).Create(t, "filesystem_config: {mode: read_write}", nil)
		b.Want("lock other", `echo > /run/lock && cd /etc/skel && echo $(ls -A /run) $(ls -A) $(ls -A /etc/pam.d)`)
	},
}

var readOnlyMounts = cases{
	"a mount shows a folder or a file, and takes no change": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		must(t, errors.Join(os.Chmod(plant(t, dir, "mine"), 0o600), os.Chmod(dir, 0o700), os.Symlink(plant(t, t.TempDir(), "secret"), dir+"/out")))
		b := s.Create(t, mountOf(dir, "/workspace/data", false), nil)
		b.Want("mine", `cat data/mine`)
		b.Refuses(`cat data/out || echo > data/mine || echo > data/new || chmod 777 data/mine`)
		s.Create(t, mountOf(dir+"/mine", "/etc/app/one", false), nil).Want("mine", `cat /etc/app/one`)
		s.Refused(t, mountOf(dir+"/out", "/data", false), nil)
		s.Refused(t, mountOf(dir, "/proc/1", false), nil)
	},
}

var writableMounts = cases{
	"a writable mount changes the host, as its owner": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		b := s.Create(t, mountOf(dir, "/data", true), nil)
		b.Want("", `mkdir /data/sub && printf made > /data/sub/f`)
		b.Refuses(`chmod u+s /data/sub/f`)
		// Only its owner can do this.
		must(t, os.Chmod(dir+"/sub/f", 0o600))
		if got, err := os.ReadFile(dir + "/sub/f"); string(got) != "made" {
			t.Errorf("the host has %q, %v", got, err)
		}
	},
}

var callersWrites = cases{
	"a caller's writable paths reach the host": func(t *testing.T, s *Suite) {
		dir, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "made", "here")
		must(t, errors.Join(os.Mkdir(dir+"/out", 0o755), os.MkdirAll(elsewhere, 0o755)))
		b := s.Create(t, fmt.Sprintf("filesystem_config: {mode: read_write, writable_paths: [out, %q]}", elsewhere), &tiers.Caller{Dir: dir})
		b.Want("", `echo a > out/a && echo b > "$1/b"`, elsewhere)
		for _, path := range []string{filepath.Join(dir, "out", "a"), filepath.Join(elsewhere, "b")} {
			if text, err := os.ReadFile(path); len(text) != 2 {
				t.Errorf("%s: %q, %v", path, text, err)
			}
		}
		if s.claims.has(rowIsolation) {
			b.Refuses(`echo c > c`)
			b.Refuses(`cp /bin/sh out/sh && chmod u+s out/sh`)
			s.Create(t, "filesystem_config: {mode: read_write, writable_paths: [new/out]}", &tiers.Caller{Dir: dir}).Want("", `echo > new/out/f`)
		}
	},
}

func checkAbsent(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s reached the host", path)
		}
	}
}
