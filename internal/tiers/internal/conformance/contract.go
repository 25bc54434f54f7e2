package conformance

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/tiers"
)

// contract holds for every tier.
var contract = cases{
	"streams stay apart and the exit code comes back": func(t *testing.T, s *Suite) {
		got := s.Create(t, "", nil).Sh(`echo out > /dev/stdout; echo err > /dev/stderr; exit 70`)
		if want := (Outcome{tiers.Exit{Code: 70}, "out\n", "err\n"}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	},
	"a signal is 128 plus its number": func(t *testing.T, s *Suite) {
		if got := s.Create(t, "", nil).Sh(`kill -TERM $$; sleep 60`); got.Exit != (tiers.Exit{Code: 143, Signal: 15}) {
			t.Errorf("got %+v", got)
		}
	},
	"stdin passes every byte": func(t *testing.T, s *Suite) {
		b, input := s.Create(t, "", nil), make([]byte, 5<<20)
		_, _ = rand.Read(input)
		cmd := b.Shell("cat")
		cmd.Stdin = bytes.NewReader(input)
		if got := b.begin(cmd)(); got.Stdout != string(input) {
			t.Errorf("got %d other bytes back; stderr %q", len(got.Stdout), got.Stderr)
		}
	},
	"a mebibyte of arguments arrives": func(t *testing.T, s *Suite) {
		args := make([]string, 16)
		for i := range args {
			args[i] = strings.Repeat("x", 64<<10)
		}
		s.Create(t, "", nil).Want("1048576", `printf %s "$@" | wc -c`, args...)
	},
	"the environment is the one given": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		got := b.begin(tiers.Command{Args: []string{"env"}, Env: []string{"PATH=/usr/bin", "A=b c"}})()
		if got.Stdout != "PATH=/usr/bin\nA=b c\n" {
			t.Errorf("got %+v", got)
		}
	},
	"a program that cannot run is a StartError": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		must(t, b.WriteFile(t.Context(), "plain", 0o644, strings.NewReader("text")))
		for program, want := range map[string]int{"no-such-program": 127, "./missing": 127, "./plain": 126} {
			_, err := b.Start(t.Context(), tiers.Command{Args: []string{program}, Env: []string{"PATH=/usr/bin"}, Stdout: io.Discard, Stderr: io.Discard})
			if start := (*tiers.StartError)(nil); !errors.As(err, &start) || start.ExitCode() != want {
				t.Errorf("%s: got %v, want exit code %d", program, err, want)
			}
		}
	},
	"files go in and come out": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		must(t, b.WriteFile(t.Context(), "a/b/run.sh", 0o755, strings.NewReader("#!/bin/sh\necho stale")))
		must(t, b.WriteFile(t.Context(), "a/b/run.sh", 0o755, strings.NewReader("#!/bin/sh\necho made > a/b/out")))
		must(t, b.WriteFile(t.Context(), "run", fs.ModeSymlink, strings.NewReader("a/b/run.sh")))
		b.Want("made", `./run && echo >> a/b/run.sh && cat a/b/out`)
		must(t, b.WriteFile(t.Context(), "later", 0o644, strings.NewReader("later")))
		b.Want("a later run later", `echo $(ls; cat later)`)
		files, err := b.Files()
		must(t, err)
		if got, err := fs.ReadFile(files, "a/b/out"); string(got) != "made\n" {
			t.Errorf("got %q, %v", got, err)
		}
	},
	"no link leads a transfer out of the workspace": func(t *testing.T, s *Suite) {
		b, outside := s.Create(t, "", nil), t.TempDir()
		must(t, os.WriteFile(filepath.Join(outside, "secret"), []byte("secret"), 0o644))
		b.Want("", `ln -s "$1" out`, outside)
		files, err := b.Files()
		must(t, err)
		if got, err := fs.ReadFile(files, "out/secret"); err == nil {
			t.Errorf("read %q", got)
		}
		for _, name := range []string{"out/new", "../new"} {
			if b.WriteFile(t.Context(), name, 0o644, strings.NewReader("x")) == nil {
				t.Errorf("wrote %s", name)
			}
		}
	},
	"a process can be stopped and continued": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("stopped 7", `perl -MPOSIX -e '$child = fork or do { kill STOP, $$; exit 7 };
			waitpid $child, WUNTRACED; select undef, undef, undef, 0.2; print "stopped " if waitpid($child, WNOHANG) == 0;
			kill CONT, $child; waitpid $child, 0; print $? >> 8'`)
	},
	"a background child does not hold up Wait": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("done", `sleep 600 & echo done`)
	},
	"Kill ends a running command": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		wait := b.begin(b.Shell(`trap "" TERM; sleep 600`))
		must(t, b.Kill())
		if got := wait(); got.Code != 137 {
			t.Errorf("got %+v", got)
		}
	},
	"a tree deeper than any path is removed": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("", `n=$(printf %0200d 0); mkdir t; for i in $(seq 40); do
			mkdir u && mv t u/$n && chmod 500 u/$n && mv u t || exit; done`)
	},
	"Kill finds a detached process": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("", `(setsid perl -e '$SIG{TERM} = "IGNORE"; open F, ">lock"; flock F, 2; open U, ">up"; sleep 600' &); until [ -e up ]; do sleep 0.01; done`)
		const look = `perl -e 'open F, "<lock"; print flock(F, 6) ? "gone" : "alive"'`
		b.Want("alive", look)
		must(t, b.Kill())
		b.Want("gone", look)
	},
	"only the standard streams are open": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("0 1 2", `for fd in $(seq 0 120); do [ -e /proc/$$/fd/$fd ] && printf '%s ' $fd; done; :`)
	},
	"each sandbox has the host's time and randomness of its own": func(t *testing.T, s *Suite) {
		seen := map[string]bool{}
		for range 3 {
			before, now, random := time.Now().Unix(), int64(0), ""
			got := s.Create(t, "", nil).Sh(`date +%s; head -c 16 /dev/urandom | perl -0777 -ne 'print unpack "H*"'`)
			_, err := fmt.Sscan(got.Stdout, &now, &random)
			if err != nil || seen[random] || now < before || now > time.Now().Unix()+1 {
				t.Errorf("got %+v, from %d on", got, before)
			}
			seen[random] = true
		}
	},
}
