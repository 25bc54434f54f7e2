package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"sbx/jobs"
)

func passColumn(k int) string { return fmt.Sprint("pass_at_", k) }

func (r *Report) csv(w io.Writer) error {
	if r.By != "" {
		return writeGrid(w, r.summaryRows)
	}
	return writeGrid(w, r.taskRows)
}

func (r *Report) taskRows(g *grid) {
	tasks := r.tally.tasks
	if len(tasks) == 0 {
		tasks, g.onlyHead = []*task{{}}, true
	}
	for _, t := range tasks {
		g.text("task", t.name)
		g.taskCells("", t, r.ks)
		g.end(r.Partial)
	}
}

func (g *grid) taskCells(prefix string, t *task, ks []int) {
	g.count(prefix+"results", t.results)
	g.count(prefix+"scored", t.score.n)
	g.count(prefix+"unscored", int(t.results)-t.score.n)
	g.count(prefix+"passed", t.passed)
	g.measure(prefix+"mean_score", meanScore, t)
	for _, k := range ks {
		g.measure(prefix+passColumn(k), passing(k), t)
	}
	g.count(prefix+"timeout", t.timedOut)
	g.count(prefix+"killed", t.killed)
	g.count(prefix+"graders_stopped", t.gradersStopped)
	g.count(prefix+"lowered_jobs", t.lowered)
	g.spend(prefix, t.spend)
	g.number(prefix+"total_duration_ms", new(math.Round(t.ms*1000)/1000))
}

func (r *Report) summaryRows(g *grid) {
	g.scope("", nil)
	g.count("pending", r.Pending)
	r.summaryRow(g, &r.Summary)
	for _, group := range r.Groups {
		g.scope(r.By, group.Value)
		g.number("pending", nil)
		r.summaryRow(g, &group.Summary)
	}
}

func (r *Report) summaryRow(g *grid, s *Summary) {
	g.count("tasks", s.Tasks)
	g.count("results", s.Results)
	g.count("scored", s.Scored)
	g.count("unscored", s.Unscored)
	g.count("passed", s.Passed)
	g.estimate("mean_score", s.Mean)
	for _, k := range r.ks {
		g.estimate(passColumn(k), s.PassAtK[k])
	}
	for _, status := range jobs.Statuses() {
		g.count(string(status), s.Counts[status])
	}
	g.count("graders_stopped", s.Limits.GradersKilled+s.Limits.GradersTimedOut)
	g.count("lowered_jobs", s.Limits.LoweredJobs)
	g.count("lowered_calls", s.Limits.LoweredCalls)
	g.count("cut_calls", s.Limits.CutCalls)
	g.spend("", s.Spend)
	g.number("cost_per_pass_usd", s.CostPerPass)
	g.number("grader_cost_usd", new(s.GraderSpend.CostUSD.Float()))
	g.number("unsettled_cost_usd", new(s.UnsettledSpend.CostUSD.Float()))
	g.count("estimated_calls", s.EstimatedCalls)
	times := make([]*float64, 5)
	if d := s.Duration; d != nil {
		times = []*float64{&d.P50, &d.P90, &d.P95, &d.P99, &d.Max}
	}
	for i, name := range []string{"p50", "p90", "p95", "p99", "max"} {
		g.number(name+"_ms", times[i])
	}
	for _, name := range slices.Sorted(maps.Keys(r.Scores)) {
		g.estimate("score:"+name, s.Scores[name].Estimate)
	}
	g.end(r.Partial)
}

func (c *Comparison) csv(w io.Writer) error {
	if c.By != "" {
		return writeGrid(w, c.summaryRows)
	}
	return writeGrid(w, c.taskRows)
}

func (c *Comparison) taskRows(g *grid) {
	for _, p := range pairs(c.A.tally, c.B.tally) {
		var moved *float64
		a, b := p.a, p.b
		switch {
		case p.shared():
			moved = new(change(a.score.value(), b.score.value()))
		case a == nil:
			a = &task{name: b.name}
		case b == nil:
			b = &task{}
		}
		g.text("task", a.name)
		g.text("outcome", p.kind())
		g.number("change", moved)
		g.taskCells("a_", a, c.A.ks)
		g.taskCells("b_", b, c.A.ks)
		g.end(c.Partial)
	}
}

func (c *Comparison) summaryRows(g *grid) {
	g.scope("", nil)
	c.summaryRow(g, &c.Paired)
	for _, group := range c.Groups {
		g.scope(c.By, group.Value)
		c.summaryRow(g, &group.Paired)
	}
}

func (c *Comparison) summaryRow(g *grid, p *Paired) {
	g.count("shared_tasks", p.Shared)
	g.count(better, p.Better)
	g.count(worse, p.Worse)
	g.count(unchanged, p.Unchanged)
	g.count(onlyInA, p.OnlyA)
	g.count(onlyInB, p.OnlyB)
	g.count("unscored_tasks", p.Unscored)
	both := func(column string, d Difference) {
		g.number("a_"+column, d.A)
		g.number("b_"+column, d.B)
		g.estimate(column+"_change", d.Change)
	}
	both("mean_score", p.Mean)
	for _, k := range c.A.ks {
		both(passColumn(k), p.PassAtK[k])
	}
	for i, s := range []Spent{p.SpentA, p.SpentB} {
		prefix := "ab"[i:i+1] + "_"
		g.count(prefix+"results", s.Results)
		g.spend(prefix, s.Spend)
		g.number(prefix+"cost_per_pass_usd", s.CostPerPass)
	}
	g.end(c.Partial)
}
