package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"regexp"
	"testing"

	"sbx/jobs"
)

func TestHumanEval(t *testing.T) {
	w := sandboxed(t)
	w.needPrograms("python3")
	packed := shared(t, "data/humaneval/HumanEval.jsonl.gz")
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	text, err := io.ReadAll(unpacked)
	must(t, err)
	problems := decodeLines[map[string]string](w, string(text))
	equal(w, "problems", len(problems), 164)

	w.write("HumanEval.jsonl.gz", string(packed))
	w.write("capability.yaml", "resource_limits: {max_memory_mb: 256}")
	w.write("batch.yaml", regexp.MustCompile("(?s)name: humaneval\n.*?\nmax_running[^\n]*").FindString(string(shared(t, "interface.md"))))
	w.write("example.yaml", w.read(examplePath(t, "humaneval/batch.yaml")))

	for _, c := range []struct {
		name, answer string
		status       jobs.Status
		exit         int // of sbx
	}{
		{"reference", "", jobs.Completed, 0},
		{"pass", "    pass\n", jobs.Failed, 1},
		{"early exit", "    import os; os._exit(0)\n", jobs.Failed, 1},
	} {
		var samples []job
		for _, p := range problems {
			sample := job{"task_id": p["task_id"], "completion": c.answer}
			if c.answer == "" {
				sample["completion"] = p["canonical_solution"]
			}
			samples = append(samples, sample)
		}
		w.batch("samples", samples...)
		check := func(w *world, tier string, args ...string) {
			want := len(problems)
			if testing.Short() && tier != "seccomp" {
				want, args = 16, append(args, "--limit", "16")
			}
			results := w.submit(c.exit, args...)
			equal(w, fmt.Sprint(c.name, args, " results"), len(results), want)
			for i, r := range results {
				got := fmt.Sprintln(r.ID, r.Task, r.Status, *r.Score, r.Tier, r.Attempts)
				equal(w, fmt.Sprint(c.name, args), got, fmt.Sprintln(i+1, problems[i]["task_id"], c.status, *c.status.Score(), tier, 1))
				if c.name == "early exit" {
					equal(w, "exit code of an early exit", *r.ExitCode, 0)
				}
			}
		}
		if !testing.Short() || c.answer == "" {
			check(w, "seccomp", "batch.yaml", "--slots", "1")
		}
		check(w, "seccomp", "batch.yaml", "--slots", "8")
		if c.answer == "" {
			check(w, "seccomp", "example.yaml")
			for _, tier := range []string{"container", "gvisor"} {
				t.Run(tier, func(t *testing.T) { check(w.in(t).needTier(tier), tier, "batch.yaml", "--tier", tier) })
			}
		}
	}
}
