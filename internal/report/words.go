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

// A fact is a line of a report, under its name.
type fact struct{ Name, Text string }

// A list is the parts of a sentence.
type list []string

func (l *list) addIf(holds bool, parts ...string) {
	if holds {
		*l = append(*l, strings.Join(parts, ""))
	}
}

func (l list) String() string { return strings.Join(l, ", ") }

// Warnings say whether the report is partial.
func (r *Report) Warnings() []string {
	if !r.Partial {
		return nil
	}
	parts := r.statuses(false)
	parts.addIf(r.Pending > 0, grouped(r.Pending), " with no result yet")
	return []string{fmt.Sprintf("the report on batch %s is partial: no score for %s of %s (%s)",
		r.Batch, grouped(r.Unscored+r.Pending), counted(r.total(), "job"), parts)}
}

// Warnings are those of both batches, and say if they are one and the same.
func (c *Comparison) Warnings() []string {
	if c.A.Batch == c.B.Batch {
		return append(c.A.Warnings(), "batch "+c.A.Batch+" is compared with itself; a name stands for its newest run, and sbx status lists the ids")
	}
	return append(c.A.Warnings(), c.B.Warnings()...)
}

// statuses counts the results that have a verdict, or those that have none.
func (s *Summary) statuses(verdict bool) (parts list) {
	for _, status := range jobs.Statuses() {
		parts.addIf(status.Verdict() == verdict && s.Counts[status] > 0, grouped(s.Counts[status]), " ", string(status))
	}
	return parts
}

// bounds says how far the jobs without a score could move the share that pass.
func (r *Report) bounds() string {
	total := float64(r.total())
	return fmt.Sprintf("Jobs with no score are left out of the scores. Were they all to fail or all to pass, %s or %s of the batch's jobs would pass.",
		asPercent(float64(r.Passed)/total), asPercent(float64(r.Passed+r.Unscored+r.Pending)/total))
}

// total counts the batch's jobs, with or without a result.
func (r *Report) total() int { return r.Results + r.Pending }

func (r *Report) name() string { return display.Clip(cmp.Or(r.Name, r.Batch), nameWidth) }

func (r *Report) title() string { return fmt.Sprintf("%s (%s)", r.Batch, r.name()) }

func (r *Report) extent() string {
	tasks := counted(r.Tasks, "task")
	if r.Pending > 0 {
		tasks += " so far"
	}
	return fmt.Sprintf("%s, %s, %s", counted(r.total(), "job"), tasks, r.State)
}

// caveats say where limits may have set scores.
func (s *Summary) caveats() (facts []fact) {
	var stopped, kinds, graders list
	l := s.Limits
	for _, limit := range slices.Sorted(maps.Keys(l.Killed)) {
		kinds = append(kinds, grouped(l.Killed[limit])+" "+string(limit))
	}
	stopped.addIf(len(kinds) > 0, counted(s.Counts[jobs.Killed], "job"), " killed (", kinds.String(), ")")
	stopped.addIf(l.TimedOut > 0, counted(l.TimedOut, "job"), " timed out")
	stopped.addIf(s.Counts[jobs.Denied] > 0, counted(s.Counts[jobs.Denied], "job"), " denied")
	if len(stopped) > 0 {
		facts = append(facts, fact{"limits", stopped.String()})
	}
	graders.addIf(l.GradersKilled > 0, counted(l.GradersKilled, "grader"), " killed")
	graders.addIf(l.GradersTimedOut > 0, counted(l.GradersTimedOut, "grader"), " timed out")
	if len(graders) > 0 {
		facts = append(facts, fact{"graders", graders.String() + "; such a job scores 0"})
	}
	if l.LoweredCalls > 0 {
		facts = append(facts, fact{"output caps", fmt.Sprintf("lowered for %s of %s; %s cut short by that",
			counted(l.LoweredCalls, "call"), counted(l.LoweredJobs, "job"), counted(l.CutCalls, "call"))})
	}
	return facts
}

// costParts says what the cost includes besides the jobs' own, settled calls.
func (r *Report) costParts() string {
	var parts list
	rest := " on results that a retry replaced"
	if r.Pending > 0 || r.FinishedAt.IsZero() {
		rest = " on jobs with no result yet"
	}
	for _, part := range []struct {
		jobs.Spend
		what string
	}{{r.GraderSpend, " by graders"}, {r.UnsettledSpend, " unsettled"}, {r.OtherSpend, rest}} {
		parts.addIf(part.CostUSD > 0, part.CostUSD.String(), part.what)
		parts.addIf(part.CostUSD == 0 && part.Tokens > 0, counted(part.Tokens, "token"), part.what)
	}
	parts.addIf(r.EstimatedCalls > 0, counted(r.EstimatedCalls, "call"), " estimated at the most possible")
	if len(parts) == 0 {
		return ""
	}
	return "includes " + parts.String()
}

// basis says which tasks an estimate is from.
func basis(e Estimate) string {
	if e.LeftOut > 0 {
		return fmt.Sprintf("%s, %s left out", counted(e.Tasks, "task"), grouped(e.LeftOut))
	}
	return counted(e.Tasks, "task")
}

func (s *Summary) median() string {
	if s.Duration == nil {
		return none
	}
	return asTime(s.Duration.P50)
}

func (p *Percentiles) String() string {
	if p == nil {
		return none
	}
	return fmt.Sprintf("p50 %s, p90 %s, p95 %s, p99 %s, max %s", asTime(p.P50), asTime(p.P90), asTime(p.P95), asTime(p.P99), asTime(p.Max))
}

func valueName(value *string) string {
	if value == nil {
		return "(no label)"
	}
	return cmp.Or(*value, `""`)
}

// verdict says what the interval of the change in the mean score allows one to say.
func (c *Comparison) verdict() string {
	switch e := c.Mean.Change; {
	case e.Low == nil:
		return "There is no interval for the change: it needs tasks that moved by different amounts."
	case *e.Low > 0:
		return "B scores higher than A: the interval lies above zero."
	case *e.High < 0:
		return "B scores lower than A: the interval lies below zero."
	}
	return "No clear difference: the interval includes zero."
}

func (p *Paired) moves() string {
	return fmt.Sprintf("%s better, %s worse, %s unchanged", grouped(p.Better), grouped(p.Worse), grouped(p.Unchanged))
}

func (p *Paired) apart() string {
	var parts list
	parts.addIf(p.OnlyA > 0, counted(p.OnlyA, "task"), " only in A")
	parts.addIf(p.OnlyB > 0, counted(p.OnlyB, "task"), " only in B")
	parts.addIf(p.Unscored > 0, counted(p.Unscored, "task"), " with no score in one or both")
	return parts.String()
}

// caveats are those of both whole batches.
func (c *Comparison) caveats() (facts []fact) {
	for i, r := range []*Report{c.A, c.B} {
		side := " in " + "AB"[i:i+1]
		for _, f := range r.caveats() {
			facts = append(facts, fact{f.Name + side, f.Text})
		}
	}
	return facts
}

// totals give the whole spend of each batch, shared tasks or not.
func (c *Comparison) totals() (facts []fact) {
	for i, r := range []*Report{c.A, c.B} {
		text := fmt.Sprintf("%s, %s; %s", r.CostUSD, counted(r.Tokens, "token"), r.costParts())
		facts = append(facts, fact{"all of " + "AB"[i:i+1], strings.TrimSuffix(text, "; ")})
	}
	return facts
}
