package conformance

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/tiers"
)

// contract holds for every tier.
var contract = map[string]func(*testing.T, *Suite){
	"streams stay apart and the exit code comes back": func(t *testing.T, s *Suite) {
		got := s.Create(t, "", nil).Sh(`echo out > /dev/stdout; echo err > /dev/stderr; exit 70`)
		if want := (Outcome{tiers.Exit{Code: 70}, "out\n", "err\n"}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	},
	"what a job sent on its loopback is read after its end": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		if b.Loopback() == nil {
			b.Refuses(`perl -MSocket -e 'socket(S, AF_INET, SOCK_STREAM, 0) or exit 1'`)
			return
		}
		listener, err := b.Loopback().Listen(netip.MustParseAddrPort("127.0.0.1:0"))
		must(t, err)
		defer listener.Close()
		b.Want("", `perl -MIO::Socket::INET -e 'IO::Socket::INET->new($ARGV[0])->send($_) for 1..3' "$1"`, listener.Addr().String())
		must(t, b.Kill())
		listener.Finish()
		var got []byte
		for conn, err := listener.Accept(); !errors.Is(err, net.ErrClosed); conn, err = listener.Accept() {
			must(t, err)
			text, err := io.ReadAll(conn)
			must(t, errors.Join(err, conn.Close()))
			got = append(got, text...)
		}
		if string(got) != "123" {
			t.Errorf("got %q", got)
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
	"CPU time covers children": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`(while :; do :; done) & wait`))
		b.until("CPU time", func(u tiers.Usage) bool { return u.CPU > 200*time.Millisecond })
	},
	"memory covers children": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`for i in 1 2; do dd if=/dev/zero bs=20M count=1 | sleep 600 & done; wait`))
		b.until("memory", func(u tiers.Usage) bool { return u.PeakMemory > 38<<20 })
	},
	"disk covers locked folders and empty files": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("", `mkdir "$HOME/d" && head -c 3000000 /dev/zero > "$HOME/d/f" && chmod 0 "$HOME/d" &&
			cd "$TMPDIR" && for i in $(seq 500); do : > $i; done`)
		must(t, b.Kill())
		if usage, err := b.Usage(); err != nil || usage.Disk < 3000000+500*4096 || usage.Disk > 6<<20 {
			t.Errorf("got %+v, %v", usage, err)
		}
	},
	"a tree deeper than any path is removed": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("", `n=$(printf %0200d 0); mkdir t; for i in $(seq 40); do
			mkdir u && mv t u/$n && chmod 500 u/$n && mv u t || exit; done`)
	},
}

// tracking holds for tiers that lose no process.
var tracking = map[string]func(*testing.T, *Suite){
	"Kill finds a detached process": func(t *testing.T, s *Suite) {
		b, mark := s.Create(t, "", nil), rand.Text()
		b.Want("", `(setsid sh -c 'trap "" TERM; : > up; sleep 600; :' "$1" &); until [ -e up ]; do sleep 0.01; done`, mark)
		if !running(mark) {
			t.Fatal("the detached process did not outlive its command")
		}
		must(t, b.Kill())
		if running(mark) {
			t.Error("the detached process survived")
		}
	},
	"CPU time covers short-lived children": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("", `for i in $(seq 30); do sh -c 'i=0; while [ $i -lt 8000 ]; do i=$((i+1)); done'; done`)
		must(t, b.Kill())
		if usage, err := b.Usage(); err != nil || usage.CPU < 30*time.Millisecond {
			t.Errorf("got %+v, %v", usage, err)
		}
	},
	"the CPU rate is capped": func(t *testing.T, s *Suite) {
		b, start := s.Create(t, "resource_limits: {max_cpus: 0.2}", nil), time.Now()
		b.begin(b.Shell(`(while :; do :; done) & while :; do :; done`))
		usage := b.until("CPU time", func(u tiers.Usage) bool { return u.CPU > 800*time.Millisecond })
		// A slow machine only lowers the rate.
		if rate := usage.CPU.Seconds() / time.Since(start).Seconds(); rate > 0.5 {
			t.Errorf("used %.2f cores", rate)
		}
	},
	"disk covers a deleted file that is still open": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`exec 3> f; rm f; head -c 8000000 /dev/zero >&3; sleep 600`))
		b.until("disk use", func(u tiers.Usage) bool { return u.Disk > 8000000 })
	},
	"disk covers a locked folder while the job runs": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`mkdir -m 300 d; head -c 8000000 /dev/zero > d/f; sleep 600`))
		b.until("disk use", func(u tiers.Usage) bool { return u.Disk > 8000000 })
	},
	"only the standard streams are open": func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("0 1 2", `for fd in $(seq 0 120); do [ -e /proc/$$/fd/$fd ] && printf '%s ' $fd; done; :`)
	},
}

// running reports whether a host process has the mark among its arguments.
func running(mark string) bool {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(mark)) {
			return true
		}
	}
	return false
}
