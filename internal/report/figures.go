package report

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"sbx/jobs"
)

func (r *Report) statusBar() []segment {
	var parts []segment
	for _, status := range jobs.Statuses() {
		parts = append(parts, segment{Class: string(status), Name: string(status), n: r.Counts[status]})
	}
	return stack(append(parts, segment{Class: "pending", Name: "no result yet", n: r.Pending}))
}

func (p *Paired) moveBar() []segment {
	return stack([]segment{
		{Class: "completed", Name: better, n: p.Better}, {Class: "cancelled", Name: unchanged, n: p.Unchanged}, {Class: "failed", Name: worse, n: p.Worse},
	})
}

// scoreChart shows how the tasks' mean scores are spread, unless each is simply a pass or not.
func (r *Report) scoreChart() *chart {
	values := r.tally.values(meanScore)
	if !slices.ContainsFunc(values, func(x float64) bool { return x != 0 && x != 1 }) {
		return nil
	}
	a, steps := axis{min(slices.Min(values), 0), max(slices.Max(values), 1)}, 10
	// With few samples that pass or fail, a mark for each number of passes leaves no false gaps.
	if t, _ := r.thinnest(); t.results > 1 && t.results < 10 && !r.tally.wide {
		steps = int(t.results)
	}
	return spread("Tasks by score", "Tasks, at the mark nearest to the mean score of their samples.", values, a, steps)
}

func (c *Comparison) changeChart() *chart {
	if len(c.Changes) == 0 {
		return nil
	}
	var values []float64
	for _, x := range c.Changes {
		values = append(values, x.Change)
	}
	const half = 5
	reach := max(math.Abs(values[0]), 1)
	a := axis{-reach, reach}
	for i, x := range values { // a task that moved is never drawn as unchanged
		values[i] = math.Copysign(max(math.Abs(x), reach/half), x)
	}
	ch := spread("Tasks by change", "Shared tasks, at the mark nearest to their change from A to B. At 0 are only the unchanged.", append(values, make([]float64, c.Unchanged)...), a, 2*half)
	for i := range ch.Bars {
		ch.Bars[i].Class = []string{"failed", "cancelled", "completed"}[1+max(-1, min(i-half, 1))]
	}
	return ch
}

// passChart shows pass@k up to the number of samples, if that is more than one.
func (r *Report) passChart() *chart {
	t, _ := r.thinnest()
	if t == nil || t.results < 2 || r.Scored == 0 {
		return nil
	}
	const mostBars = 8
	samples := int(t.results)
	ks := []int{1, 2, 3, 4, 5, 6, 7, 8}
	if samples > mostBars {
		ks = []int{1, 2, 5, 10, 20, 50, 100}
	}
	ks = append(slices.DeleteFunc(ks, func(k int) bool { return k >= samples }), samples)
	c := &chart{Title: "pass@k", Caption: "The chance that at least one of k samples passes, with its 95% interval."}
	var estimates []Estimate
	var heights []float64
	for _, k := range ks {
		if e := r.tally.estimate(passing(k), wilson); e.Value != nil {
			estimates, heights = append(estimates, e), append(heights, *e.Value)
		}
	}
	c.columns(heights)
	for i, e := range estimates { // only the highest k can lack one
		b := &c.Bars[i]
		b.Class, b.Low, b.High = "soft", percent(100-100**e.Low), percent(100-100**e.High)
		b.Top, b.Figure = b.High, asPercent(*e.Value)
		b.Tip = fmt.Sprintf("%s: %s (%s), over %s", passAt(ks[i]), b.Figure, style(asPercent).interval(e), basis(e))
		c.Ticks = append(c.Ticks, tick{b.Middle, fmt.Sprint("k=", ks[i])})
	}
	return c
}

// timeChart counts jobs between round durations, which grow about evenly on a logarithmic scale.
func (r *Report) timeChart() *chart {
	times := r.tally.times
	if len(times) == 0 {
		return nil
	}
	const second, minute, hour, mostBars = 1e3, 60e3, 3600e3, 12
	edges := []float64{0, 1, 2, 5, 10, 20, 50, 100, 200, 500, second, 2 * second, 5 * second, 10 * second, 30 * second,
		minute, 2 * minute, 5 * minute, 10 * minute, 30 * minute, hour, 2 * hour, 6 * hour, 24 * hour}
	longest := times[len(times)-1]
	for edges[len(edges)-1] <= longest {
		edges = append(edges, 10*edges[len(edges)-1])
	}
	above := func(x float64) int { return sort.Search(len(edges), func(i int) bool { return edges[i] > x }) }
	from, to := max(above(times[0])-1, 0), max(above(longest), 1)
	step := 1 + (to-from-1)/mostBars
	label := func(ms float64) string {
		for i, unit := range []float64{hour, minute, second} {
			if ms >= unit {
				return brief(ms/unit) + "hms"[i:i+1]
			}
		}
		return brief(ms) + "ms"
	}
	var counts []int
	labels := []string{label(edges[from])}
	for i := from; i < to; i += step {
		end := edges[min(i+step, to)]
		counts, labels = append(counts, sort.SearchFloat64s(times, end)-sort.SearchFloat64s(times, edges[i])), append(labels, label(end))
	}
	// A line of the caption may break only after a comma.
	return histogram("Jobs by time", strings.NewReplacer(", ", ", ", " ", "\u00a0").Replace(r.Duration.String()), "job", counts, labels)
}
