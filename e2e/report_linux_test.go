package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/report"
	"sbx/internal/testbed"
)

// samplesOf returns so many samples of each task, of which the first few pass.
func samplesOf(samples int, passes ...int) (list []job) {
	for task, n := range passes {
		for i := range samples {
			list = append(list, job{
				"task": fmt.Sprint("t", task), "command": []string{fmt.Sprint(i < n)}, // true or false
				"labels": job{"half": []string{"first", "second"}[2*task/len(passes)]},
			})
		}
	}
	return list
}

func TestReport(t *testing.T) {
	w := sandboxed(t)
	w.submit(1, w.batch("before", samplesOf(2, 2, 1, 0, 0)...))
	after := samplesOf(2, 2, 0, 2, 2)
	after[3]["command"], after[3]["timeout"] = []string{"sleep", "600"}, 0.1
	after[7]["command"] = []string{"no-such-program"}
	w.submit(3, w.batch("after", after...))

	whole := w.expect(w.sbx("report", "before", "--by", "half"), 0)
	equal(w, "warnings", whole.stderr, "")
	contains(w, "the text", strings.Join(strings.Fields(whole.stdout), " "), "8 jobs, 4 tasks, finished", "mean score 0.375", "pass@2 50.0%", "first 0.750", "second 0.000")

	r := decodeLines[report.Report](w, w.expect(w.sbx("report", "after", "--format", "json"), 0, "is partial: no score for 1 of 8 jobs (1 error)").stdout)[0]
	equal(w, "the figures", fmt.Sprint(r.Partial, *r.Mean.Value, r.Limits.TimedOut, r.PassAtK[2].LeftOut), "true 0.75 1 1")
	contains(w, "JUnit", w.ok("report", "after", "--format", "junit"), `tests="8" failures="2" errors="1"`)
	c := decodeLines[report.Comparison](w, w.ok("report", "before", "after", "--json"))[0]
	equal(w, "the changes", fmt.Sprint(c.Changes), "[{t2 0 1 1} {t3 0 1 1} {t1 0.5 0 -0.5}]")

	w.expect(w.sbx("report", "before", "--k", "1,3"), 2, "pass@3 needs 3 samples", "hint: give a k of at most 2")
	w.expect(w.sbx("report", "before", "--format", "pdf"), 2, "hint: use text, json")
	w.expect(w.sbx("report", "before", "missing"), 1, "no batch has the id or name")
}

func TestPassAtKAgreesWithHumanEval(t *testing.T) {
	python, err := filepath.Abs("../bin/pyenv/bin/python")
	must(t, err)
	if _, err := os.Stat(python); err != nil {
		testbed.Without(t, "this test needs the human-eval package, which make python-env installs: %v", err)
	}
	w := sandboxed(t)
	w.expect(w.sbx("submit", w.batch("samples", samplesOf(10, 0, 1, 2, 4, 7, 10)...), "--results", "results.jsonl"), 1)
	const script = `
import collections, json
from human_eval.evaluation import estimate_pass_at_k
tasks = collections.defaultdict(list)
for r in map(json.loads, open("results.jsonl")):
    tasks[r["task"]].append(r["status"] == "completed")
n, c = [len(t) for t in tasks.values()], [sum(t) for t in tasks.values()]
print(json.dumps({k: estimate_pass_at_k(n, c, k).mean() for k in range(1, 11)}))`
	var want map[int]float64
	must(t, json.Unmarshal([]byte(w.expect(w.launch(w.command(python, "-c", script)).wait(), 0).stdout), &want))
	got := decodeLines[report.Report](w, w.ok("report", "samples", "--json", "--k", "1,2,3,4,5,6,7,8,9,10"))[0].PassAtK
	equal(w, "values of k", fmt.Sprintf("%d %d %.3f", len(got), len(want), want[1]), "10 10 0.400")
	for k, value := range want {
		if math.Abs(*got[k].Value-value) > 1e-12 {
			t.Errorf("pass@%d: got %v, and human-eval %v", k, *got[k].Value, value)
		}
	}
}

func TestTextStaysTextInTablesAndReports(t *testing.T) {
	// A name can have no control character, but one that reverses what follows.
	const name, nameShown = "=1+1<b>\u202e", `=1+1<b>\u202e`
	const text, shown = name + "\x1b]0;title\a\u009b2J\r\n\tx", nameShown + `\x1b]0;title\a\u009b2J\r\n\tx`
	w := sandboxed(t)
	w.needPrograms("curl")
	w.serve("--slots", "2", "--label", "rack="+name)
	usage, err := json.Marshal(job{"model": text, "tokens": 1, "cost_usd": 0.001})
	must(t, err)
	batch := w.detach("--name", name, w.batch("odd", job{
		"id": text, "labels": job{"set": text}, "env": job{"TEXT": text, "USAGE": string(usage)}, "artifacts": []string{"*"},
		"shell": `curl -s "$SBX_USAGE_URL" -d "$USAGE"; touch "$TEXT"; printf %s "$TEXT" >&2; exit 1 # ` + text,
	}))
	w.finished(batch)
	check := func(code int, want string, args ...string) {
		got := w.expect(w.sbx(args...), code)
		contains(w, fmt.Sprintf("%q", args), got.stdout+got.stderr, want)
		if strings.ContainsAny(got.stdout+got.stderr, "\x1b\a\u009b\u202e\r") {
			t.Errorf("%q has a control character: %q", args, got)
		}
	}
	for _, args := range [][]string{{"status"}, {"status", batch}, {"usage"}, {"workers"}} {
		check(0, nameShown, args...)
	}
	for _, args := range [][]string{{"results", batch}, {"artifacts", batch}, {"usage", batch}, {"usage", batch, "--by", "job"}, {"audit"}, {"report", batch, "--by", "set"}} {
		check(0, shown, args...)
	}
	check(2, "is not a valid name", "create", "--name", text) // so sbx list has none such
	check(0, `=1&#43;1&lt;b&gt;\u202e\x1b]0;title`, "report", batch, "--by", "set", "--format", "html")
	rows, err := csv.NewReader(strings.NewReader(w.ok("report", batch, "--format", "csv"))).ReadAll()
	must(t, err)
	equal(w, "the task in the CSV", rows[1][0], "'"+shown)
}
