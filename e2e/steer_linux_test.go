package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"sbx/jobs"
)

func TestLogsFollowARunningJob(t *testing.T) {
	w := sandboxed(t)
	wait, open := w.gate("go")
	submit := w.begin("submit", w.batch("live", job{"id": "a/b c", "shell": "echo one; echo warn >&2; " + wait + "echo two", "timeout": 600}))
	w.reach("live", 0, 1)
	follower := w.start("logs", "-f", "live", "a/b c")
	w.until("the first line is followed", func() bool { return follower.stdout.String() == "one\n" })
	equal(w, "without -f", w.ok("logs", "live", "a/b c"), "one\n")
	w.expect(w.sbx("results", "live"), 0, "unfinished: 0 of 1")
	open()
	equal(w, "followed", follower.wait(), outcome{0, "one\ntwo\n", "warn\n"})
	w.expect(submit.wait(), 0)
}

func TestCancel(t *testing.T) {
	w := sandboxed(t)
	mark := rand.Text()
	list := []job{{"id": "quick", "shell": "true"}}
	for i := range 300 {
		list = append(list, job{"id": fmt.Sprint("slow", i), "command": []string{"sh", "-c", "echo started; sleep 600; :", fmt.Sprint(mark, "-", i, "-")}, "timeout": 600})
	}
	submit := w.begin("submit", w.batch("long", list...), "--slots", "2", "--results", "-")
	id := w.reach("long", 1, 2).ID
	w.until("the job has printed", func() bool { return w.ok("logs", id, "slow0") == "started\n" })

	// One that is running, one on the queue, and one far behind it.
	for _, job := range []string{"slow0", "slow10", "slow250"} {
		w.expect(w.sbx("cancel", id[:6], job), 0, "cancelled 1 job ")
	}
	w.until("the cancelled job is dead, and the next has its slot", func() bool { return !marked(mark+"-0-") && marked(mark+"-2-") })
	equal(w, "counts", fmt.Sprint(w.reach(id, 4, 2).Counts), "map[cancelled:3 completed:1]")
	equal(w, "results so far", len(w.results(id)), 4)
	equal(w, "what it had printed", w.ok("logs", id, "slow0"), "started\n")
	w.expect(w.sbx("cancel", id, "quick"), 0, "cancelled 0 jobs")
	w.expect(w.sbx("cancel", id, "nope"), 1, `no job "nope"`, "hint: ")
	w.expect(w.sbx("cancel", id, ""), 2, "an argument is empty")

	w.expect(w.sbx("cancel", "long"), 0, "cancelled 297 jobs")
	results := decodeLines[jobs.Result](w, w.expect(submit.wait(), 1, "1 completed, 300 cancelled").stdout)
	equal(w, "a job is alive", marked(mark), false)
	equal(w, "results", len(results), 301)
	equal(w, "the verdict is kept", results[0].Status, jobs.Completed)
	for i, r := range results[1:] {
		equal(w, "result", fmt.Sprint(r.ID, " ", r.Status, r.Score), fmt.Sprint("slow", i, " cancelled<nil>"))
	}
	equal(w, "state", w.reach(id, 301, 0).State, jobs.BatchCancelled)
}

func TestMaxRunningAndTheBudgetHoldJobsBack(t *testing.T) {
	for name, limit := range map[string]string{"max_running": "max_running: 2", "budget": "budget: {max_cost_usd: 0.25}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 0)
			// On the process tier, jobs can count each other.
			script := `mkdir "$0/$SBX_JOB_ID"; sleep 0.2; ls "$0" | wc -l; rmdir "$0/$SBX_JOB_ID"`
			w.write("b.yaml", fmt.Sprintf("{%s, samples: 10, job: {command: [sh, -c, %q, %q]}}", limit, script, w.tools))
			results := w.submit(0, "b.yaml", "--tier", "process", "--slots", "8")
			equal(w, "results", len(results), 10)
			for _, r := range results {
				if r.Stdout != "1\n" && r.Stdout != "2\n" {
					t.Errorf("%q jobs ran at once", r.Stdout)
				}
			}
		})
	}
}

func TestStatusesAndExitCodes(t *testing.T) {
	w := sandboxed(t)
	results := w.submit(3, w.batch("mixed",
		job{"id": "missing", "command": []string{"no-such-program"}},
		job{"id": "missing in a shell", "shell": "no-such-program"},
		job{"id": "its own bad script", "command": []string{"./a"}, "files": job{"a": "#!/no/such/shell"}},
		job{"id": "signal", "shell": "kill -KILL $$"},
		job{"id": "wrecks its sandbox", "shell": "kill -KILL -1; chmod 0 /workspace /tmp; exit 4", "artifacts": []string{"*"}},
		job{"id": "\x1b[2Jsplit", "shell": `printf 'checks '; sleep 0.05; printf '\033[2Jx\n' >&2; printf passed; exit 1`, "expect_stdout": "checks passed"},
		job{"id": "other tier", "shell": "true", "capability": job{"sandbox_tier": "process"}}))
	var got []string
	for _, r := range results {
		got = append(got, fmt.Sprint(r.Status, " ", *r.ExitCode, " ", r.Score != nil, " ", r.Attempts, " ", r.Tier))
	}
	equal(w, "verdicts", strings.Join(got, ", "), "error 127 false 1 seccomp, failed 127 true 1 seccomp, failed 127 true 1 seccomp, failed 137 true 1 seccomp, "+
		"failed 4 true 1 seccomp, failed 1 true 1 seccomp, completed 0 true 1 process")
	equal(w, "escapes in the table", strings.Contains(w.ok("results", "mixed"), "\x1b"), false)
	w.expect(w.sbx("status", "nope"), 1, "no batch has the id or name", "hint: ")
}

func TestProgressIsABarOnATerminalAndLinesElsewhere(t *testing.T) {
	w := sandboxed(t)
	file := w.batch("bar", gated(10, "sleep 0.5; ")...)
	figures := regexp.MustCompile(`10/10  \d+\.\d/(s|min)  \$0\.0000  ETA 0s\s+10 completed`)

	piped := w.expect(w.sbx("submit", file), 0).stderr
	if !figures.MatchString(piped) || strings.ContainsAny(piped, "\x1b\r") {
		t.Errorf("without a terminal: %q", piped)
	}

	terminal, inside, err := pty.Open()
	must(t, err)
	defer terminal.Close()
	must(t, pty.Setsize(terminal, &pty.Winsize{Rows: 24, Cols: 80}))
	cmd := w.command(sbx, "submit", file)
	cmd.Stderr = inside
	submit := w.launch(cmd)
	must(t, inside.Close())
	screen, _ := io.ReadAll(terminal) // ends with an error when the other side closes
	w.expect(submit.wait(), 0)
	if !figures.Match(screen) || !strings.Contains(string(screen), "[====") || !strings.Contains(string(screen), "\x1b[") {
		t.Errorf("on a terminal: %q", screen)
	}
}

func TestALongDataDirectoryAndAStrictUmask(t *testing.T) {
	onEachTier(t, "seccomp", func(w *world, _ string) {
		w.env = append(w.env, "SBX_DATA_DIR="+w.root+"/"+strings.Repeat("long name, ", 15))
		w.wrapper = []string{"/bin/sh", "-c", `umask 077; exec "$@"`, "sh"}
		r := w.submit(0, w.batch("b", job{"shell": "cat a/b; whoami", "files": job{"a/b": "read by "}}))[0]
		equal(w, "stdout", r.Stdout, "read by nobody\n")
		equal(w, "stored", w.ok("logs", "b", "1"), r.Stdout)
	})
}
