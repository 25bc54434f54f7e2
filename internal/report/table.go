package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/display"
	"sbx/jobs"
)

// A table is what the text and the page both show. Each row starts with a name.
type table struct {
	Title string
	Head  []string
	Rows  []row
	Note  string
}

type row struct {
	Cells    []string
	estimate Estimate
	// Plot draws the estimate after the third cell of the page's table.
	Plot *whisker
}

const nameWidth = 80

func (t *table) add(e Estimate, name string, cells ...string) {
	t.Rows = append(t.Rows, row{Cells: append([]string{display.Clip(name, nameWidth)}, cells...), estimate: e})
}

// first returns at most so many of a table's items, and notes where the rest are.
func first[T any](t *table, items []T, most int, where string) []T {
	if len(items) <= most {
		return items
	}
	t.Note = fmt.Sprintf("and %s more, which %s lists", grouped(len(items)-most), where)
	return items[:most]
}

// scoreTable has the mean score and each pass@k.
func (r *Report) scoreTable() table {
	t := table{Head: []string{"", "value", "95% interval", "over"}}
	add := func(name string, e Estimate, s style) { t.add(e, name, s.of(e.Value), s.interval(e), basis(e)) }
	add("mean score", r.Mean, asScore)
	for _, k := range r.ks {
		add(passAt(k), r.PassAtK[k], asPercent)
	}
	return t
}

func (r *Report) namedTable() table {
	t := table{Title: "Named scores", Head: []string{"named score", "mean", "95% interval", "tasks", "jobs"}}
	for _, name := range slices.Sorted(maps.Keys(r.Scores)) {
		s := r.Scores[name]
		t.add(Estimate{}, name, style(asScore).of(s.Value), style(asScore).interval(s.Estimate), grouped(s.Tasks), grouped(s.Jobs)+" of "+grouped(r.Scored))
	}
	if r.MoreScores {
		t.Note = "and more names, which sbx results --json has"
	}
	return t
}

// groupTable has a column for a kind of trouble only if the batch had some.
func (r *Report) groupTable(most int) table {
	by := display.Clip(r.By, nameWidth)
	t := table{Title: "By " + by, Head: []string{by, "score", "95% interval"}}
	type column struct {
		name string
		cell func(*Summary) string
	}
	var columns []column
	for _, k := range r.ks {
		columns = append(columns, column{passAt(k), func(s *Summary) string { return style(asPercent).of(s.PassAtK[k].Value) }})
	}
	for _, count := range []struct {
		name string
		of   func(*Summary) int
	}{
		{"tasks", func(s *Summary) int { return s.Tasks }},
		{"unscored", func(s *Summary) int { return s.Unscored }},
		{"killed", func(s *Summary) int { return s.Counts[jobs.Killed] }},
		{"timeout", func(s *Summary) int { return s.Limits.TimedOut }},
		{"graders stopped", func(s *Summary) int { return s.Limits.GradersKilled + s.Limits.GradersTimedOut }},
		{"lowered", func(s *Summary) int { return s.Limits.LoweredJobs }},
	} {
		if count.of(&r.Summary) > 0 {
			columns = append(columns, column{count.name, func(s *Summary) string { return grouped(count.of(s)) }})
		}
	}
	if r.Spend != (jobs.Spend{}) {
		columns = append(columns, column{"tokens", func(s *Summary) string { return grouped(s.Tokens) }},
			column{"cost", func(s *Summary) string { return s.CostUSD.String() }},
			column{"per pass", func(s *Summary) string { return style(asDollars).of(s.CostPerPass) }})
	}
	columns = append(columns, column{"p50", (*Summary).median})
	for _, c := range columns {
		t.Head = append(t.Head, c.name)
	}
	for _, g := range first(&t, r.Groups, most, "--format csv") {
		cells := []string{style(asScore).of(g.Mean.Value), style(asScore).interval(g.Mean)}
		for _, c := range columns {
			cells = append(cells, c.cell(&g.Summary))
		}
		t.add(g.Mean, valueName(g.Value), cells...)
	}
	return t
}

func (r *Report) chargeTable() table {
	t := table{Title: "Spending", Head: []string{"model", "source", "calls", "input", "cached", "output", "tokens", "cost"}}
	for _, c := range r.Charges {
		source := string(c.Source)
		if c.Grader {
			source += ", grader"
		}
		t.add(Estimate{}, cmp.Or(strings.Trim(c.Provider+"/"+c.Model, "/"), none), source,
			grouped(c.Calls), grouped(c.InputTokens), grouped(c.CacheReadTokens), grouped(c.OutputTokens), grouped(c.Tokens), c.CostUSD.String())
	}
	if other := r.OtherSpend; other != (jobs.Spend{}) {
		t.add(Estimate{}, none, "in no result", none, none, none, none, grouped(other.Tokens), other.CostUSD.String())
	}
	return t
}

// examples returns those that have a score or those that have none, and says how many others there are.
func (r *Report) examples(scored bool) (found []Example, note string) {
	found = slices.DeleteFunc(slices.Clone(r.Examples), func(e Example) bool { return (e.Score != nil) != scored })
	all := r.Unscored
	if scored {
		all = r.Scored - r.Passed
	}
	if all > len(found) {
		note = fmt.Sprintf("and %s more, which sbx results %s lists", grouped(all-len(found)), r.Batch)
	}
	return found, note
}

// differenceTable has the shared tasks' figures side by side.
func (c *Comparison) differenceTable() table {
	t := table{Title: "On the shared tasks", Head: []string{"", "A", "B", "change", "95% interval", "over"}}
	add := func(name string, d Difference, s, moved style) {
		t.add(Estimate{}, name, s.of(d.A), s.of(d.B), moved.signed().of(d.Change.Value), moved.signed().interval(d.Change), basis(d.Change))
	}
	add("mean score", c.Mean, asScore, asScore)
	for _, k := range c.A.ks {
		add(passAt(k), c.PassAtK[k], asPercent, asPoints)
	}
	amount := func(name string, s style, of func(Spent) *float64) {
		a, b := of(c.SpentA), of(c.SpentB)
		t.add(Estimate{}, name, s.of(a), s.of(b), relative(a, b), "", "")
	}
	whole := func(x float64) string { return grouped(int64(x)) }
	amount("jobs", whole, func(s Spent) *float64 { return new(float64(s.Results)) })
	amount("tokens", whole, func(s Spent) *float64 { return new(float64(s.Tokens)) })
	amount("cost", asDollars, func(s Spent) *float64 { return new(s.CostUSD.Float()) })
	amount("cost per pass", asDollars, func(s Spent) *float64 { return s.CostPerPass })
	return t
}

func (c *Comparison) groupTable(most int) table {
	by := display.Clip(c.By, nameWidth)
	t := table{Title: "By " + by, Head: []string{by, "change", "95% interval", "A", "B", "shared", "better", "worse", "cost of A", "cost of B"}}
	score := style(asScore)
	for _, g := range first(&t, c.Groups, most, "--format csv") {
		t.add(g.Mean.Change, valueName(g.Value), score.signed().of(g.Mean.Change.Value), score.signed().interval(g.Mean.Change), score.of(g.Mean.A), score.of(g.Mean.B),
			grouped(g.Shared), grouped(g.Better), grouped(g.Worse), g.SpentA.CostUSD.String(), g.SpentB.CostUSD.String())
	}
	return t
}

// changeTable lists the tasks that got better or those that got worse.
func (c *Comparison) changeTable(kind string, most int) table {
	changes := slices.DeleteFunc(slices.Clone(c.Changes), func(x Change) bool { return (x.Change > 0) != (kind == better) })
	t := table{Title: counted(len(changes), "task") + " got " + kind, Head: []string{"task", "A", "B", "change", "passed in A", "in B"}}
	passes := func(t *task) string { return fmt.Sprint(t.passed, "/", t.score.n) }
	for _, x := range first(&t, changes, most, "--format json") {
		t.add(Estimate{}, x.Task, asScore(x.A), asScore(x.B), style(asScore).signed()(x.Change), passes(c.A.tally.index[x.Task]), passes(c.B.tally.index[x.Task]))
	}
	return t
}
