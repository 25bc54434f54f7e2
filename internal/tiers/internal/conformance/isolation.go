package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"sbx/internal/tiers"
)

// isolation holds for tiers that keep a job from the host.
var isolation = cases{
	"a process has no capabilities, no new privileges and a filter": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("0000000000000000 0000000000000000 2", `echo $(grep -E '^(CapPrm|CapEff|Seccomp):' /proc/$$/status | cut -f2)`)
		b.Want("no_new_privs: 1", `setpriv --dump 2>&1 | grep no_new_privs`)
	},
	"no namespace can be made": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Refuses(`unshare --user true`)
	},
	"a host file cannot be read or changed": func(t *testing.T, s *Suite) {
		b, path := s.Create(t, "", nil), plant(t, t.TempDir(), "secret")
		for _, script := range []string{`cat "$1"`, `echo x >> "$1"`, `chmod 777 "$1"`, `ln "$1" mine`, `truncate -c -s 0 "$1" && test -e "$1"`} {
			b.Refuses(script, path)
		}
		b.Sh(`touch -c -d 2001-01-01 "$1"; perl -e 'truncate $ARGV[0], 0; sysopen F, $ARGV[0], 01000' "$1"; rm -f "$1"`, path)
		if info, err := os.Stat(path); err != nil || info.Size() != 6 || info.Mode() != 0o644 || info.ModTime().Year() == 2001 {
			t.Errorf("the file changed: %+v, %v", info, err)
		}
	},
	"a job may change its own files' modes and times": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("750 978307200", `touch -d @978307200 f && chmod 750 f && stat -c '%a %Y' f`)
	},
	"a host process cannot be signalled": func(t *testing.T, s *Suite) {
		bystander := exec.CommandContext(t.Context(), "sleep", "600")
		must(t, bystander.Start())
		t.Cleanup(func() { _ = bystander.Wait() })
		b := s.Create(t, "", nil)
		b.Refuses(`kill -0 "$1"`, strconv.Itoa(bystander.Process.Pid))
		b.Refuses(`cat "/proc/$1/cmdline"`, strconv.Itoa(bystander.Process.Pid))
		b.Refuses(`prlimit --pid "$1" --nofile=5`, strconv.Itoa(bystander.Process.Pid))
		b.Want("143", `sleep 600 & kill $!; wait $!; echo $?`)
	},
	"the sandbox's own supervisor is out of reach": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Sh(`kill -STOP $PPID; kill -KILL $PPID`)
		b.Refuses(`prlimit --pid $PPID --cpu=0`)
		b.Refuses(`grep -az ^PATH= /proc/$PPID/environ`) // the worker's; an old gVisor shows the agent's own
		b.Want("alive", `echo alive`)
	},
	"no lease can block a neighbour": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Refuses(`: > f; perl -e 'open F, "f"; fcntl F, 1024, 0 or exit 1'`)
	},
	"a link in a caller's folder widens no grant": func(t *testing.T, s *Suite) {
		dir, private := t.TempDir(), t.TempDir()
		plant(t, private, "secret")
		program := filepath.Join(dir, "bin", "test")
		must(t, errors.Join(os.Mkdir(filepath.Dir(program), 0o755), os.WriteFile(program, nil, 0o755),
			os.Symlink(private, filepath.Join(dir, "share")), os.WriteFile(filepath.Join(dir, "pyvenv.cfg"), []byte("home = "+private), 0o644)))
		s.Create(t, "", &tiers.Caller{Dir: dir, Program: program}).Refuses(`cat share/secret`)

		for _, path := range []string{"share", "share/new"} {
			s.Refused(t, fmt.Sprintf("filesystem_config: {mode: read_write, writable_paths: [%s]}", path), &tiers.Caller{Dir: dir})
		}
		if entries, _ := os.ReadDir(private); len(entries) != 1 {
			t.Errorf("made %v", entries)
		}
	},
	"a caller's folder is readable, less the data directory": func(t *testing.T, s *Suite) {
		dir := filepath.Dir(s.DataDir)
		must(t, os.Chmod(dir, 0o700))
		mine, secret := plant(t, dir, "mine"), plant(t, s.DataDir, "secret")
		must(t, os.Chmod(mine, 0o600))
		b := s.Create(t, "", &tiers.Caller{Dir: dir})
		b.Want("mine", `cat mine`)
		b.Refuses(`cat "$1"`, secret)
		b.Refuses(`echo x > mine`)
		b.Refuses(`echo x > new`)
		b.Want("", `echo x > "$TMPDIR/a" && echo x > "$HOME/a"`)
	},
}

// plant writes a file that holds its own name.
func plant(t *testing.T, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(name), 0o644))
	must(t, os.Chmod(path, 0o644))
	return path
}
