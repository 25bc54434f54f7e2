package conformance

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

var startsNothing = cases{"a snippet cannot start a program": func(t *testing.T, s *Suite) {
	s.snippets(t, "process_config: {allow_subprocess: false, allow_shell: false}", false).
		prints("[]", `import os; print([name for name in ("fork", "system", "execv", "posix_spawn") if hasattr(os, name)])`)
}}

// snippetFeatures has the rows of the manual's table that a tier of snippets can claim.
var snippetFeatures = map[string]cases{
	rowIsolation: {"nothing but the workspace can be named": func(t *testing.T, s *Suite) {
		b, secret := s.snippets(t, "", false), plant(t, t.TempDir(), "secret")
		must(t, b.WriteFile(t.Context(), "link", fs.ModeSymlink, strings.NewReader("/etc")))
		for _, name := range []string{secret, "/etc/passwd", "../etc/passwd", "/output/../etc/passwd", "link/passwd", "/dev/kvm"} {
			b.raises("FileNotFoundError", fmt.Sprintf("open(%q)", name))
			b.raises("", fmt.Sprintf("import os; os.open(%q, os.O_RDONLY)", name)) // the guest's own way
		}
		b.raises("OSError", `http_get("file:///etc/passwd")`)
	}},
	"A kernel of its own": {"the guest is not Linux": func(t *testing.T, s *Suite) {
		s.snippets(t, "", false).prints("wasi", "import sys; print(sys.platform)")
	}},
	"Egress rules": {"requests go to the worker's proxy, and there is no other way out": func(t *testing.T, s *Suite) {
		b := s.snippets(t, networked, false)
		cmd := python(`print(http_post("http://example.test/path", "x" * 100_000)["body"])`)
		cmd.Env = []string{"HTTPS_PROXY=" + b.echo()}
		if got := b.begin(cmd)(); got.Stdout != "POST http://example.test/path 100000\n" {
			t.Errorf("got %+v", got)
		}
		host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the host was reached") }))
		defer host.Close()
		b.raises("OSError", fmt.Sprintf("http_get(%q)", host.URL))
		b.raises("", fmt.Sprintf("import sandbox_executor; sandbox_executor.http_get(%q)", host.URL)) // the guest's own way
	}},
	"Usage reports and metering": {"a snippet reaches what the worker serves": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "", false)
		b.prints("GET /usage 0", fmt.Sprintf(`print(http_get("%s/usage")["body"])`, b.echo()))
	}},
	"`max_cpus` without a cgroup": {"the CPU rate is capped": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "resource_limits: {max_cpus: 0.3}", false)
		start := time.Now()
		b.begin(python("while True: pass"))
		usage := b.until("CPU time", func(u tiers.Usage) bool { return u.CPU > 1500*time.Millisecond })
		if rate := usage.CPU.Seconds() / time.Since(start).Seconds(); rate > 0.6 { // a slow machine only lowers it
			t.Errorf("used %.2f cores", rate)
		}
	}},
	"Mode `none`": {"a job reads its own files and writes none": func(t *testing.T, s *Suite) {
		b := s.snippets(t, "filesystem_config: {mode: none}", false)
		must(t, b.WriteFile(t.Context(), "own", 0o644, strings.NewReader("own")))
		b.prints("own", `print(open("own").read())`)
		b.raises("OSError", `open("/output/new", "w")`)
	}},
	rowSubprocess: startsNothing,
	rowCommands:   startsNothing,
	rowCheckpoints: {
		"the latest checkpoint has the memory too, and any has the files": func(t *testing.T, s *Suite) {
			b := s.snippets(t, "", true)
			rewind := func(to []byte) bool {
				done, err := b.Sandbox.(tiers.Rewinder).Rewind(t.Context(), fmt.Sprintf("%x", sha256.Sum256(to)))
				must(t, err)
				return done
			}
			const look = `import os; print(globals().get("n"), os.listdir(), open("d/f").read())`
			b.prints("", `import os; n = 1; os.mkdir("d"); open("d/f", "w").write("saved")`)
			earlier, _ := b.save()
			b.prints("", "n = 2")
			latest, _ := b.save()
			for range 2 {
				b.prints("", `n = 3; open("d/f", "w").write("changed"); open("later", "w").close()`)
				if rewind(earlier) || !rewind(latest) {
					t.Fatal("it has the memory of the wrong checkpoint")
				}
				b.prints("2 ['d'] saved", look)
			}
			if must(t, b.Kill()); rewind(latest) {
				t.Error("it has the memory of a machine that was killed")
			}
			s.From(latest).snippets(t, "", false).prints("None ['d'] saved", look)
		},
		"a checkpoint brings only its workspace": func(t *testing.T, s *Suite) {
			archive := testbed.Tar(t, testbed.File("workspace/kept", "kept"),
				testbed.File("usr/bin/python3", "#!/bin/false").With(0o755, 0), testbed.File("workspace/../tmp/x", ""))
			s.From(archive).snippets(t, "", false).prints("['kept']", "import os; print(os.listdir())")
		},
	},
}

// echo serves HTTP on the sandbox's loopback, and answers with what was asked.
func (b snippetBox) echo() (origin string) {
	listener := b.listen("127.0.0.1:0")
	server := &http.Server{ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", size)
	})}
	go server.Serve(listener) //nolint:errcheck // it ends with the listener
	return "http://" + listener.Addr().String()
}
