package e2e

import (
	"crypto/rand"
	"os"
	"strings"
	"syscall"
	"testing"

	"sbx/jobs"
)

func TestRunExitCodes(t *testing.T) {
	w := sandboxed(t)
	w.write("tight.yaml", "resource_limits: {max_cpu_seconds: 0.2}")
	w.write("image.yaml", "image: ./gone.tar")
	w.write("typo.yaml", "resource_limits: {max_memory: 1}")
	for _, c := range []struct {
		args   []string
		code   int
		stderr string
	}{
		{[]string{"--", "sh", "-c", "printf partial >&2; exit 42"}, 42, "partial\n[sandbox] finished  exit=42  duration="},
		{[]string{"sh", "-c", "kill -TERM $$"}, 143, "exit=143"},
		{[]string{"--timeout", "0.2", "sleep", "600"}, 124, "[sandbox] killed: wall-clock timeout of 0.2s exceeded\n"},
		{[]string{"--config", "tight.yaml", "sh", "-c", "while :; do :; done"}, 137, "[sandbox] killed: CPU limit exceeded: "},
		{[]string{"./tight.yaml"}, 126, "permission denied"},
		{[]string{"no-such-program"}, 127, "not found"},
		{[]string{"echo a"}, 127, "hint: no shell reads the command"},
		{[]string{"--config", "image.yaml", "true"}, 125, "image.yaml, line 1"},
		{[]string{"--config", "typo.yaml", "true"}, 125, "max_memory_mb"},
		{[]string{"--config", "missing.yaml", "true"}, 125, "capability file not found"},
		{[]string{"--tier", "azure", "true"}, 125, "the azure tier needs --azure-subscription"},
		{[]string{"--image", "", "true"}, 125, "--image is empty"},
		{[]string{"--timeout", "soon", "true"}, 125, "--timeout"},
		{[]string{"--no-such-flag", "true"}, 125, "hint: "},
		{nil, 125, "command must not be empty"},
	} {
		got := w.expect(w.sbx(append([]string{"run"}, c.args...)...), c.code, c.stderr)
		equal(w, "stdout", got.stdout, "")
	}
	w.checkClean(footprint{})
}

func TestRunStreams(t *testing.T) {
	w := sandboxed(t)
	input := randomBytes(3 << 20)
	cmd := w.command(sbx, "run", "cat")
	cmd.Stdin = strings.NewReader(input)
	equal(w, "stdin comes back whole", w.expect(w.launch(cmd).wait(), 0).stdout == input, true)

	// Output arrives before the end, and stdin that stays open holds nothing up.
	read, write, err := os.Pipe()
	must(t, err)
	defer write.Close()
	defer read.Close()
	cmd = w.command(sbx, "run", "sh", "-c", "echo name?; read name; echo hello $name")
	cmd.Stdin = read
	dialogue := w.launch(cmd)
	w.until("the prompt is shown", func() bool { return dialogue.stdout.String() == "name?\n" })
	_, err = write.WriteString("you\n")
	must(t, err)
	equal(w, "dialogue", w.expect(dialogue.wait(), 0).stdout, "name?\nhello you\n")

	equal(w, "a closed pipe", w.sh(`"$1" run --timeout 600 yes | head -1; echo "${PIPESTATUS[0]}"`, sbx).stdout, "y\n141\n")
	w.write("cap.yaml", "resource_limits: {max_output_bytes: 8}")
	equal(w, "a cap that was asked for", w.ok("run", "--config", "cap.yaml", "seq", "9"), "1\n2\n\n[... 10 bytes omitted ...]\n8\n9\n")
	equal(w, "descriptors", w.sh(`"$1" run -- sh -c 'cat <&7' 7< cap.yaml 2>/dev/null; echo $?`, sbx).stdout, "2\n")
	w.checkClean(footprint{})
}

func TestRunPrintsTheResultAsJSON(t *testing.T) {
	w := sandboxed(t)
	w.env = append(w.env, "PASSED=on")
	out := w.expect(w.sbx("run", "--json", "--env", "A=1=2", "--env", "PASSED", "sh", "-c", "echo $A $PASSED; echo e >&2; exit 3"), 3).stdout
	r := decodeLines[jobs.Result](w, out)[0]
	equal(w, "result", [3]string{string(r.Status), r.Stdout, r.Stderr}, [3]string{"failed", "1=2 on\n", "e\n"})
	for key := range strings.FieldsSeq(`batch id task sample job_id status message exit_code score stdout stderr truncated duration_ms resource_usage
		cpu_seconds peak_memory_mb tokens_used cost_usd elapsed_seconds tier enforcement worker attempts artifacts labels trace_id`) {
		equal(w, "has "+key, strings.Contains(out, `"`+key+`":`) && !strings.Contains(out, `"`+key+`":null`), true)
	}
}

func TestRunLeavesNothingWhenStopped(t *testing.T) {
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1} {
		w, mark := sandboxed(t), rand.Text()
		run := w.start("run", "--env", "MARK="+mark, "sh", "-c", `sh -c 'echo up; sleep 600; :' "${MARK}x"`)
		w.until("the command is running", func() bool { return run.stdout.String() == "up\n" })
		left := run.footprint()
		must(t, run.cmd.Process.Signal(syscall.SIGTSTP))
		w.until("Ctrl-Z is declined", func() bool { return strings.Contains(run.stderr.String(), "cannot be suspended") })
		must(t, run.cmd.Process.Signal(signal))
		w.expect(run.wait(), code)
		w.until("the command is dead", func() bool { return !marked(mark + "x") })
		w.ok("run", "true") // which sweeps
		w.checkClean(left)
	}
}

func TestRunFromUnusualFolders(t *testing.T) {
	onEachTier(t, "seccomp", func(w *world, _ string) {
		must(w.T, os.Chmod(w.write(w.root+"/elsewhere/tool", "#!/bin/sh\nls \"${0%/*}\""), 0o700))
		w.write(w.root+"/elsewhere/beside", "")
		equal(w, "a program outside the folder", w.ok("run", w.root+"/elsewhere/tool"), "tool\n")

		w.write("env.yaml", "permissions: [read_env]")
		equal(w, "the caller's HOME is private", w.ok("run", "--config", "env.yaml", "sh", "-c", `touch ~/new; echo $HOME $(ls -A ~)`), w.home+" new project\n")

		w.dir = "/"
		got := w.expect(w.sbx("run", "pwd"), 0, "warning: the command starts in an empty workspace")
		equal(w, "from /", got.stdout, "/workspace\n")
		w.dir = "/tmp"
		equal(w, "from /tmp", w.ok("run", "sh", "-c", `pwd; dirname "$(mktemp)"`), "/tmp\n/var/tmp\n")
	})
}
