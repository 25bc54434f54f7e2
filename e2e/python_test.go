//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/internal/api"
	"sbx/internal/testbed"
)

// TestPython runs the tests of client/python, which start their own servers and workers.
func TestPython(t *testing.T) {
	t.Parallel()
	env, err := filepath.Abs("../bin/pyenv")
	must(t, err)
	if _, err := os.Stat(env + "/installed"); err != nil {
		testbed.Without(t, "this test needs `make python-env`")
	}
	pytest := func(name, pythonPath string, args ...string) {
		t.Run(name, func(t *testing.T) {
			w := sandboxed(t)
			w.needPrograms("python3", "ps", "/usr/sbin/adduser")
			cmd := w.command(append([]string{env + "/bin/python", "-m", "pytest", "-q", "--tb=short"}, args...)...)
			cmd.Dir, cmd.Env = "../client/python", append(cmd.Env, "SBX_BIN="+sbx, "CI="+os.Getenv("CI"), "PYTHONPATH="+pythonPath)
			run := w.launch(cmd)
			select {
			case <-run.done:
			case <-time.After(2 * patience): // it runs many tests
				_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) // with its servers
			}
			got := run.wait()
			if t.Log(got.stdout, got.stderr); got.code != 0 {
				t.Errorf("pytest ended with the code %d", got.code)
			}
		})
	}
	pytest("all", "")
	pytest("deepagents_0.6", env+"/older", "tests/test_deepagents.py::TestStandardSuite")
}

func TestAProgramHasItsFilesReadForIt(t *testing.T) {
	w := sandboxed(t)
	w.serve("--slots", "1")
	cmd := w.command(sbx, "local", "request", "--stdin", "--tier", "gvisor")
	cmd.Stdin = strings.NewReader("{sandbox_tier: container, resource_limits: {max_pids: 77}}")
	request := decodeLines[api.Creation](w, w.expect(w.launch(cmd).wait(), 0).stdout)[0]
	var keys struct {
		Tier   string         `json:"sandbox_tier"`
		Limits map[string]any `json:"resource_limits"`
	}
	must(t, json.Unmarshal(request.Capability, &keys))
	equal(w, "the tier", keys.Tier, "gvisor")
	equal[any](w, "max_pids", keys.Limits["max_pids"], 77.0)
	equal(w, "sandboxes", w.ok("list", "--json"), "")
	w.expect(w.sbx("local", "request", "--config", w.write("typo.yaml", "resource_limit: {}")), 2, "resource_limits")

	id := strings.TrimSpace(w.ok("local", "submit", w.batch("one", job{"shell": "echo hi"})))
	w.reach(id, 1, 0)
	equal(w, "stdout", w.results(id)[0].Stdout, "hi\n")
}
