package report

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"sbx/internal/input"
	"sbx/internal/records"
	"sbx/jobs"
)

func equal(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s: got %s, want %s", what, text, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A run is a batch that a test may still change.
type run struct {
	batch   jobs.Batch
	results []*jobs.Result
}

// runOf takes a word for each task, and in that a letter for each sample: passed,
// failed, killed, timed out, error or skipped. Each result costs a cent and 100
// tokens, and takes a second longer than the last.
func runOf(id, words string) *run {
	statuses := map[rune]jobs.Status{'p': jobs.Completed, 'f': jobs.Failed, 'k': jobs.Killed, 't': jobs.Timeout, 'e': jobs.Error, 's': jobs.Skipped}
	r := &run{batch: jobs.Batch{ID: id, Settings: jobs.Settings{Name: "run-" + id}, State: jobs.BatchFinished}}
	for i, word := range strings.Fields(words) {
		for sample, letter := range word {
			name, n := fmt.Sprint("t", i), len(r.results)
			result := records.Decide(records.NewResult(id, fmt.Sprint(id, "-", n), &jobs.Job{ID: name, Task: name, Sample: sample}), statuses[letter], "")
			records.Charge(result, jobs.Bill{{Source: jobs.Metered, Model: "m", Calls: 1, Spend: jobs.Spend{CostUSD: jobs.Dollars(0.01), Tokens: 100}}})
			if result.DurationMS = float64(1000 * (n + 1)); letter == 'k' {
				result.Limit = jobs.LimitMemory
			}
			r.results, r.batch.Spend = append(r.results, result), r.batch.Plus(result.Spend())
		}
	}
	r.batch.Total = len(r.results)
	return r
}

// labelled gives each result in turn a value of the label "set", or for a dash none.
func (r *run) labelled(values string) *run {
	for i, value := range strings.Fields(values) {
		if value != "-" {
			r.results[i].Labels["set"] = value
		}
	}
	return r
}

func (r *run) awaiting(pending int) *run {
	r.batch.Total, r.batch.State = r.batch.Total+pending, jobs.BatchRunning
	return r
}

func (r *run) source() Source {
	return Source{Batch: &r.batch, Results: func(visit func(*jobs.Result) error) error {
		for _, result := range r.results {
			if err := visit(result); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (r *run) report(t *testing.T, o Options) *Report {
	t.Helper()
	made, err := single(r.source(), o)
	must(t, err)
	return made
}

func written(t *testing.T, d Document, f Format) string {
	t.Helper()
	var text strings.Builder
	must(t, d.Write(&text, f))
	return text.String()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func refused(t *testing.T, err error, message, hint string) {
	t.Helper()
	if !errors.Is(err, ErrRefused) {
		t.Fatalf("got %v, want a refusal with %q", err, message)
	}
	contains(t, err.Error(), message)
	contains(t, input.HintOf(err), hint)
}

func TestTheFiguresOfABatch(t *testing.T) {
	r := runOf("a", "pppp ppfk ffft").report(t, Options{K: []int{1, 2}})
	equal(t, "counts", r.Counts, "map[completed:6 failed:4 killed:1 timeout:1]")
	equal(t, "extent", []any{r.Partial, r.Tasks, r.Scored, r.Passed, r.Tokens, r.CostUSD.Float()}, "[false 3 12 6 1200 0.12]")
	near(t, "mean", r.Mean.Value, 0.5)
	near(t, "pass@2", r.PassAtK[2].Value, (1+5.0/6+0)/3)
	near(t, "cost per pass", r.CostPerPass, 0.02)
	equal(t, "times", r.Duration, "p50 6.5s, p90 10.9s, p95 11.5s, p99 11.9s, max 12s")
	equal(t, "warnings", r.Warnings(), "[]")
}

func TestEachTaskCountsOnce(t *testing.T) {
	near(t, "mean", runOf("a", "ppppppppp f").report(t, Options{}).Mean.Value, 0.5)
	one, many := runOf("a", "p p f").report(t, Options{}), runOf("a", "pppp pppp ffff").report(t, Options{})
	near(t, "the interval of samples that repeat each other", many.Mean.Low, *one.Mean.Low)
}

func TestJobsWithNoScoreAreKeptApart(t *testing.T) {
	batch := runOf("a", "pp fe ss").awaiting(4)
	batch.batch.CostUSD += jobs.Dollars(0.04) // by those that run
	r := batch.report(t, Options{K: []int{2}})
	equal(t, "extent", []any{r.Partial, r.Scored, r.Unscored, r.Pending}, "[true 3 3 4]")
	near(t, "mean", r.Mean.Value, 0.5)
	near(t, "pass@2", r.PassAtK[2].Value, 1)
	equal(t, "tasks left out", []int{r.Mean.LeftOut, r.PassAtK[2].LeftOut}, "[1 2]")
	near(t, "cost per pass", r.CostPerPass, 0.05)
	equal(t, "longest", r.Duration.Max, "3000")
	for _, f := range []Format{Text, HTML} {
		contains(t, written(t, r, f), "is partial: no score for 7 of 10 jobs (2 skipped, 1 error, 4 with no result yet)", "20.0% or 90.0%", "on jobs with no result yet")
	}
}

func TestLimitsStandBesideTheScore(t *testing.T) {
	batch := runOf("a", "k t f f f f p")
	batch.results[0].Score = new(1.0) // by its grader
	batch.results[2].Grader = &jobs.Grading{Status: jobs.Killed, Limit: jobs.LimitCPU}
	batch.results[3].Grader = &jobs.Grading{Status: jobs.Failed, ExitCode: new(128 + 9)}
	batch.results[4].Grader = &jobs.Grading{Status: jobs.Timeout}
	batch.results[5].Grader = &jobs.Grading{Status: jobs.Failed, ExitCode: new(255)}
	batch.results[6].Charges[0].Lowered, batch.results[6].Charges[0].Cut = 3, 1
	r := batch.report(t, Options{})
	equal(t, "passed", r.Passed, "2")
	for _, f := range []Format{Text, HTML, JUnit} {
		contains(t, written(t, r, f), "1 job killed (1 memory), 1 job timed out", "2 graders killed, 1 grader timed out", "lowered for 3 calls of 1 job; 1 call cut short")
	}
}

func TestNamedScores(t *testing.T) {
	batch := runOf("a", "pp pp pp")
	batch.results[0].Scores = map[string]float64{"style": 1, "steps": 10}
	batch.results[1].Scores = map[string]float64{"style": 0.5}
	batch.results[4].Scores = map[string]float64{"style": 0.25, "steps": 30}
	r := batch.report(t, Options{})
	style, steps := r.Scores["style"], r.Scores["steps"]
	near(t, "style", style.Value, (0.75+0.25)/2)
	near(t, "steps", steps.Value, 20)
	equal(t, "basis", []any{style.Jobs, style.Tasks, style.LeftOut, style.Method, steps.Method}, "[3 2 1 wilson student-t]")

	for i := range 2 * mostScoreNames {
		batch.results[5].Scores = map[string]float64{fmt.Sprint(i): 1}
		batch.results = append(batch.results, new(*batch.results[5]))
	}
	r = batch.report(t, Options{})
	equal(t, "very many names", []any{len(r.Scores), r.MoreScores}, "[50 true]")
}

func TestGroups(t *testing.T) {
	batch := runOf("a", "p f p f p").labelled("10 9 easy easy -")
	var got []string
	for _, g := range batch.report(t, Options{By: "set"}).Groups {
		got = append(got, fmt.Sprint(valueName(g.Value), ":", *g.Mean.Value, ":", g.Tokens))
	}
	equal(t, "groups", got, "[9:0:100 10:1:100 easy:0.5:200 (no label):1:100]")
	_, err := single(batch.source(), Options{By: "sat"})
	refused(t, err, `has the label "sat"`, "its labels are set")

	batch = runOf("a", strings.Repeat("p ", mostGroups+1))
	for _, r := range batch.results {
		r.Labels["set"] = r.ID
	}
	_, err = single(batch.source(), Options{By: "set"})
	refused(t, err, "more than 10000 values", "a label with fewer")
}

func TestKIsAtMostTheNumberOfSamples(t *testing.T) {
	equal(t, "by default", runOf("a", "pppppppppppp pppppppppppff").report(t, Options{}).ks, "[1 10 12]")
	equal(t, "by default, while it runs", runOf("a", "ppp p").awaiting(2).report(t, Options{}).ks, "[1]")
	_, err := single(runOf("a", "ppp pf").source(), Options{K: []int{1, 3}})
	refused(t, err, `pass@3 needs 3 samples of each task, but task "t1" of batch a has 2 samples`, "at most 2")
	_, err = single(runOf("a", "pf").labelled("x y").source(), Options{K: []int{2}, By: "set"})
	refused(t, err, `has 1 sample where set is "x"`, "at most 1")
	running := runOf("a", "ppp p").awaiting(2)
	equal(t, "tasks with enough so far", running.report(t, Options{K: []int{3}}).PassAtK[3].Tasks, "1")
	_, err = single(running.source(), Options{K: []int{4}})
	refused(t, err, "has at most 3 samples", "samples: 4")
}

func TestOptions(t *testing.T) {
	o, err := ParseOptions("HTML", "10, 1,10", "set", true)
	must(t, err)
	equal(t, "options", o, "{html [1 10] set}")
	for _, k := range []string{"0", "-1", "1.5", "1,", "ten", "99999999999999999999"} {
		_, err = ParseOptions("text", k, "", false)
		refused(t, err, "is not a whole number", "1,10")
	}
	_, err = ParseOptions("pdf", "", "", false)
	refused(t, err, `"pdf" is unknown`, "junit")
	_, err = ParseOptions("junit", "", "", true)
	refused(t, err, "cannot compare", "each batch alone")
}

func TestComparisonPairsTheSharedTasks(t *testing.T) {
	a := runOf("a", "ff pp pf ee pp").labelled("x x x x y y y y old old")
	b := runOf("b", "pp pf fp pp ff").labelled("x x x x y y y y new new")
	b.results[8].Task, b.results[9].Task = "new", "new"
	c, err := compare(a.source(), b.source(), Options{By: "set"})
	must(t, err)
	equal(t, "tasks", []any{c.Shared, c.Better, c.Worse, c.Unchanged, c.OnlyA, c.OnlyB, c.Unscored, c.Partial}, "[3 1 1 1 1 1 1 true]")
	near(t, "A", c.Mean.A, 0.5)
	near(t, "B", c.Mean.B, 2.0/3)
	near(t, "change", c.Mean.Change.Value, 1.0/6)
	near(t, "change in pass@2", c.PassAtK[2].Change.Value, 1.0/3)
	near(t, "cost per pass in B", c.SpentB.CostPerPass, 0.015)
	equal(t, "changes", c.Changes, "[{t0 0 1 1} {t1 1 0.5 -0.5}]")
	var groups []string
	for _, g := range c.Groups {
		groups = append(groups, fmt.Sprint(*g.Value, ":", g.Shared, g.OnlyA, g.OnlyB))
	}
	equal(t, "groups", groups, "[new:0 0 1 old:0 1 0 x:2 0 0 y:1 0 0]")
	for _, f := range []Format{Text, HTML} {
		contains(t, written(t, c, f), "No clear difference", "1 task only in A, 1 task only in B, 1 task with no score in one or both")
	}

	_, err = compare(runOf("a", "p e").source(), runOf("b", "e p").source(), Options{})
	refused(t, err, "share no task", "sbx retry")
}

func TestTheVerdictFollowsTheInterval(t *testing.T) {
	bad, good := runOf("a", strings.Repeat("f ", 10)).source(), runOf("b", strings.Repeat("p ", 10)).source()
	for want, sources := range map[string][]Source{"B scores higher": {bad, good}, "B scores lower": {good, bad}, "compared with itself": {good, good}} {
		made, err := Make(Options{}, sources...)
		must(t, err)
		contains(t, written(t, made, Text), want)
	}
}

func TestOnlySharedTasksBoundTheKOfAComparison(t *testing.T) {
	c, err := compare(runOf("a", "pf ff p").source(), runOf("b", "pp pf").source(), Options{K: []int{2}})
	must(t, err)
	near(t, "the change in pass@2", c.PassAtK[2].Change.Value, 0.5)
	for _, format := range []Format{Text, JSON, CSV, HTML} {
		contains(t, written(t, c, format), "t1")
	}
	_, err = compare(runOf("a", "pf f").source(), runOf("b", "pp pf").source(), Options{K: []int{2}})
	refused(t, err, `task "t1" of batch a has 1 sample`, "at most 1")
}

func TestTheOrderOfSamplesIsNoChange(t *testing.T) {
	a, b := runOf("a", "fff"), runOf("b", "fff")
	for i, score := range []float64{0.1, 0.2, -0.3} {
		a.results[i].Score, b.results[2-i].Score = &score, &score
	}
	c, err := compare(a.source(), b.source(), Options{})
	must(t, err)
	equal(t, "unchanged", c.Unchanged, "1")
}
