package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"time"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

// snippetContract is contract and lasting, for snippets.
var snippetContract = cases{
	"streams stay apart and the exit code comes back": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", false)
		for code, want := range map[string]Outcome{
			`import sys; print("out"); print("err", end="", file=sys.stderr); sys.exit(70)`: {tiers.Exit{Code: 70}, "out\n", "err"},
			`raise SystemExit("why")`: {tiers.Exit{Code: 1}, "", "why\n"},
			`raise SystemExit`:        {},
			"def f(): 1 / 0\nf()": {tiers.Exit{Code: 1}, "", "Traceback (most recent call last):\n  File \"<string>\", line 2, in <module>\n" +
				"  File \"<string>\", line 1, in f\nZeroDivisionError: division by zero\n"},
			`import time; time.sleep(0.01); print(__name__, "é")`: {Stdout: "__main__ é\n"},
		} {
			if got := b.Snippet("python", code); got != want {
				t.Errorf("%s\ngave %+v\nwant %+v", code, got, want)
			}
		}
		b.raises("KeyboardInterrupt", "raise KeyboardInterrupt")
		b.raises("SyntaxError", "def (")
	},
	"stdin, code and output pass every byte": func(t *testing.T, s *Suite) {
		b, input := s.snippets(t, "", false), make([]byte, 300<<10)
		_, _ = rand.Read(input)
		cmd := python("#" + strings.Repeat(`"\`, 500<<10) + " \nimport sys; sys.stdout.buffer.write(sys.stdin.buffer.read())")
		cmd.Stdin = bytes.NewReader(input)
		if got := b.begin(cmd)(); got.Stdout != string(input) {
			t.Errorf("got %d other bytes back; stderr %q", len(got.Stdout), got.Stderr)
		}
		b.raises("EOFError", "input()")
	},
	"everyday Python works": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", true)
		must(t, b.WriteFile(t.Context(), "pkg/__init__.py", 0o644, strings.NewReader("from .own import word")))
		must(t, b.WriteFile(t.Context(), "pkg/own.py", 0o644, strings.NewReader("word = 'é'")))
		for code, want := range map[string]string{
			"import functools\n@functools.cache\ndef f(n): return n and f(n - 1) + 1\nprint(f(400), f(2), f.cache_info().hits)":                   "400 2 1",
			"import functools\nf = functools.lru_cache(1)(abs)\nprint(f(-1), f(2), f(-1), tuple(f.cache_info()))":                                 "1 2 1 (0, 3, 1, 1)",
			"import os, pkg; print(pkg.word, list(os.walk('pkg')), os.access('pkg/own.py', os.R_OK))":                                             "é [('pkg', [], ['__init__.py', 'own.py'])] True",
			"import collections, string, datetime; print(collections.Counter('aab').most_common(1), string.digits[1], datetime.date(2020, 1, 2))": "[('a', 2)] 1 2020-01-02",
			"import hashlib, base64; print(hashlib.sha256().hexdigest()[:6], hashlib.md5().hexdigest()[:6], base64.b64encode(b'a'))":              "e3b0c4 d41d8c b'YQ=='",
			"import io, os, sys; os.write(1, b'raw '); sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('tail')":                           "raw tail",
			"import time; start = time.monotonic(); time.sleep(0.2); print(time.monotonic() - start >= 0.19)":                                     "True",
			"import os; f = open('a', 'w'); f.write('kept'); os.rename('a', 'b'); f.close(); print(open('b').read()); os.remove('b')":             "kept",
		} {
			b.prints(want, code)
		}
		b.prints("", "import random; random.seed(1)")
		b.prints("0.134", "print(round(random.random(), 3))")
		b.raises("Odd", "import json; json.dumps = None\nclass Odd(Exception): __str__ = None\nraise Odd")
	},
	"a reader that has stalled holds up no later snippet": func(t *testing.T, s *Suite) {
		b, flood := s.snippets(t, "", true), python(`while True: print("x")`)
		unread, stdout := io.Pipe()
		flood.Stdout, flood.Stderr = stdout, io.Discard
		tree, err := b.as.Exec(t.Context(), tiers.Exec{Command: flood})
		must(t, err)
		_, err = unread.Read(make([]byte, 1))
		must(t, errors.Join(err, tree.End()))
		b.prints("next", `print("next")`)
		must(t, unread.Close())
		_, err = tree.Wait()
		must(t, err)
	},
	"the environment is the one given": func(t *testing.T, s *Suite) {
		b, cmd := s.snippets(t, "", false), python("import os; print(dict(os.environ))")
		cmd.Env = []string{"A=b=c"}
		if got := b.begin(cmd)(); got.Stdout != "{'A': 'b=c'}\n" {
			t.Errorf("got %+v", got)
		}
		b.prints("{}", cmd.Snippet.Text)
	},
	"a program is refused, and another language is not found": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", false)
		for _, e := range []tiers.Exec{{Command: b.Shell("true")}, {Command: python("1"), User: "root"}, {Command: python("1"), Terminal: &tiers.Window{}}} {
			b.refusesToStart(t.Context(), e)
		}
		_, err := b.Start(t.Context(), tiers.Command{Snippet: &tiers.Snippet{Language: "ruby", Text: "1"}})
		if start := (*tiers.StartError)(nil); !errors.As(err, &start) || !start.NotFound() {
			t.Errorf("got %v", err)
		}
	},
	"files go in and come out": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", true)
		must(t, b.WriteFile(t.Context(), "a/in", 0o644, strings.NewReader("in")))
		must(t, b.put(tiers.Place{Path: "/input/put"}, 1<<20, testbed.File(".", "put")))
		b.prints("['a', 'put'] False", `import os
print(os.listdir("/input"), os.path.exists("b"))
os.makedirs("/output/b/c")
with open("/output/b/c/made", "w") as f: f.write(open("/input/a/in").read())
with open("b/c/made", "a") as f: f.write(open("put").read())
os.rename("b/c/made", "b/out"); os.rmdir("b/c"); os.remove("put")
unclosed = open("b/large", "wb"); unclosed.write(b"\xff" * 100_000); unclosed.write(b"end")`)
		got, err := b.get(tiers.Place{Path: "/output/b"})
		if want := map[string]string{"./": "", "out": "input", "large": strings.Repeat("\xff", 100_000) + "end"}; !maps.Equal(got, want) {
			t.Errorf("got %.200q, %v", got, err)
		}
		files, err := b.Files()
		must(t, err)
		if got, err := fs.ReadFile(files, "b/out"); string(got) != "input" {
			t.Errorf("got %q, %v", got, err)
		}
		b.raises("OSError", `open("/input/new", "w")`)
		b.raises("FileNotFoundError", `open("put")`)
		b.raises("FileExistsError", `open("b/out", "x")`)
		b.raises("IsADirectoryError", `open("b")`)
		if _, err := b.get(tiers.Place{Path: "/etc/passwd"}); !errors.As(err, new(*tiers.Refusal)) {
			t.Errorf("outside the workspace: %v", err)
		}
	},
	"Kill ends a snippet, keeps what it printed, and the next has a fresh machine": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", true)
		b.prints("", "kept = 1")
		for _, wait := range []string{"while True: pass", "input()"} {
			cmd := python(`print("begun"); open("up", "w").close()` + "\n" + wait)
			cmd.Stdin, _ = io.Pipe()
			ended := b.begin(cmd)
			files, err := b.Files()
			must(t, err)
			b.until("the start", func(tiers.Usage) bool { _, err := fs.Stat(files, "up"); return err == nil })
			must(t, b.Kill())
			if got := ended(); got.Code != 137 || got.Stdout != "begun\n" {
				t.Errorf("got %+v", got)
			}
			b.prints("False", `import os; os.remove("up"); print("kept" in globals())`)
		}
	},
	"a crash is the snippet's own failure": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", true)
		if got := b.Snippet("python", `import os; os._exit(0)`); got.Code != 134 || !strings.HasPrefix(got.Stderr, "the guest crashed: ") {
			t.Errorf("got %+v", got)
		}
		b.prints("next", `print("next")`)
	},
	"snippets take turns and share their variables": func(t *testing.T, s *Suite) {
		b, first := s.snippets(t, "", true), python("line = input()")
		stdin, typed := io.Pipe()
		first.Stdin = stdin
		ended := b.begin(first)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := b.Start(ctx, python("1")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the second did not wait: %v", err)
		}
		_, err := io.WriteString(typed, "typed\n")
		must(t, err)
		ended()
		b.prints("typed", "print(line)")
	},
	"each sandbox has the host's time and randomness of its own": func(t *testing.T, s *Suite) {
		seen := map[string]bool{}
		for range 2 {
			before, now, random := time.Now().Unix(), int64(0), ""
			got := s.snippets(t, "", false).Snippet("python", "import random, time; print(int(time.time()), random.random())")
			_, err := fmt.Sscan(got.Stdout, &now, &random)
			if err != nil || seen[random] || now < before || now > time.Now().Unix()+1 {
				t.Errorf("got %+v, from %d on", got, before)
			}
			seen[random] = true
		}
	},
}

// snippetLimits is limits, for snippets.
var snippetLimits = cases{
	"CPU time is the snippet's, and not the machine's start": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", false)
		if usage, err := b.Usage(); err != nil || usage.CPU > 100*time.Millisecond || usage.PeakMemory > 8<<20 {
			t.Errorf("before any snippet: %+v, %v", usage, err)
		}
		b.begin(python("while True: pass"))
		b.until("CPU time", func(u tiers.Usage) bool { return u.CPU > 500*time.Millisecond })
	},
	"a job can use most of its memory, and no more": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "resource_limits: {max_memory_mb: 64}", false)
		b.prints("", "held = [bytearray(b'x') * (1 << 20) for _ in range(56)]")
		if usage, err := b.Usage(); err != nil || usage.OutOfMemory || usage.PeakMemory < 40<<20 {
			t.Errorf("got %+v, %v", usage, err)
		}
		got := b.Snippet("python", "more = [bytearray(b'x') * (1 << 20) for _ in range(16)]")
		if usage, err := b.Usage(); err != nil || !usage.OutOfMemory || got.Code != 137 {
			t.Errorf("got %+v and %+v, %v", got, usage, err)
		}
	},
	"no file grows far past the disk limit": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "resource_limits: {max_disk_mb: 1}", false)
		b.raises("OSError", `f = open("f", "wb"); f.write(bytes(1_100_000)); f.seek(50_000_000); f.write(b"x"); f.close()`)
		must(t, b.Kill())
		if usage, err := b.Usage(); err != nil || usage.Disk <= 1<<20 || usage.Disk > 3<<20 {
			t.Errorf("got %+v, %v", usage, err)
		}
	},
}
