package report

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"

	"sbx/jobs"
)

// Charts are placed in percent of their box, so that they fit any width while
// their text keeps its size.
type percent float64

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }

// An axis maps values to percent.
type axis struct{ least, most float64 }

func (a axis) at(x float64) percent {
	if a.least == a.most {
		return 50
	}
	return percent(100 * (x - a.least) / (a.most - a.least))
}

// axisFor returns one that holds a range and some estimates.
func axisFor(a axis, estimates ...Estimate) axis {
	for _, e := range estimates {
		for _, x := range []*float64{e.Value, e.Low, e.High} {
			if x != nil {
				a = axis{min(a.least, *x), max(a.most, *x)}
			}
		}
	}
	return a
}

// A whisker draws an estimate and its interval on a line.
type whisker struct {
	At, Low, High percent
	Zero          percent // zero if the line starts there
	Empty         bool
}

func (a axis) whisker(e Estimate) *whisker {
	if e.Value == nil {
		return &whisker{Empty: true}
	}
	w := &whisker{At: a.at(*e.Value), Low: a.at(*e.Value), High: a.at(*e.Value), Zero: a.at(0)}
	if e.Low != nil {
		w.Low, w.High = a.at(*e.Low), a.at(*e.High)
	}
	return w
}

// plotted draws each row's estimate, on one axis that holds at least the range.
func (t table) plotted(a axis) table {
	for _, row := range t.Rows {
		a = axisFor(a, row.estimate)
	}
	for i, row := range t.Rows {
		t.Rows[i].Plot = a.whisker(row.estimate)
	}
	return t
}

// A segment is one part of a bar that is split by kind.
type segment struct {
	Class, Name, Count string
	X, Width           percent
	n                  int
}

func stack(parts []segment) []segment {
	parts = slices.DeleteFunc(parts, func(s segment) bool { return s.n == 0 })
	total := 0
	for _, part := range parts {
		total += part.n
	}
	const sliver = 0.4 // so that one job in a million shows
	room, x := 100-sliver*float64(len(parts)), percent(0)
	for i := range parts {
		p := &parts[i]
		p.Count, p.X, p.Width = grouped(p.n), x, percent(sliver+room*float64(p.n)/float64(total))
		x += p.Width
	}
	return parts
}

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

// A chart is a row of columns, each with its figure above it.
type chart struct {
	Title, Caption string
	Bars           []bar
	Ticks          []tick
}

type bar struct {
	Class, Figure, Tip  string
	X, Y, Width, Height percent
	Middle, Top         percent // of the figure
	Low, High           percent // of the interval; equal if there is none
}

type tick struct {
	X    percent
	Text string
}

// columns lays out bars whose heights are shares of the chart's.
func (c *chart) columns(heights []float64) {
	step := 100 / percent(len(heights))
	width := min(step*0.84, 18)
	for i, height := range heights {
		b := bar{Class: "main", Middle: step * (percent(i) + 0.5), Width: width, Height: percent(100 * height)}
		if height > 0 {
			b.Height = max(b.Height, 1)
		}
		b.X, b.Y, b.Top = b.Middle-width/2, 100-b.Height, 100-b.Height
		c.Bars = append(c.Bars, b)
	}
}

// histogram draws counts. It takes a label for each, or one more to stand at their edges.
func histogram(title, caption, noun string, counts []int, labels []string) *chart {
	c := &chart{Title: title, Caption: caption}
	heights := make([]float64, len(counts))
	for i, n := range counts {
		heights[i] = float64(n) / float64(slices.Max(counts))
	}
	c.columns(heights)
	edges := len(labels) > len(counts)
	for i, n := range counts {
		if c.Bars[i].Tip = labels[i]; edges {
			c.Bars[i].Tip += " to " + labels[i+1]
		}
		if c.Bars[i].Tip += ": " + counted(n, noun); n > 0 {
			c.Bars[i].Figure = brief(float64(n))
		}
	}
	const lettersAcross = 44 // on a phone
	longest := 0
	for _, label := range labels {
		longest = max(longest, len(label)+1)
	}
	for i := 0; i < len(labels); i += 1 + (longest*len(counts)-1)/lettersAcross {
		if edges {
			c.Ticks = append(c.Ticks, tick{percent(100*i) / percent(len(counts)), labels[i]})
		} else {
			c.Ticks = append(c.Ticks, tick{c.Bars[i].Middle, labels[i]})
		}
	}
	return c
}

// brief writes a number in about four letters.
func brief(x float64) string {
	switch size := math.Abs(x); {
	case size >= 999_500 && size < 1e9:
		return fmt.Sprintf("%.3gM", x/1e6)
	case size >= 999.5 && size < 1e9:
		return fmt.Sprintf("%.3gk", x/1e3)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// spread counts values at evenly spaced marks along an axis, each at the nearest.
func spread(title, caption string, values []float64, a axis, steps int) *chart {
	counts, labels := make([]int, steps+1), make([]string, steps+1)
	for _, x := range values {
		counts[max(0, min(int(math.Round(float64(a.at(x))/100*float64(steps))), steps))]++
	}
	for i := range labels {
		labels[i] = brief((a.least*float64(steps-i) + a.most*float64(i)) / float64(steps))
	}
	return histogram(title, caption, "task", counts, labels)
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
	return histogram("Jobs by time", r.Duration.String()+".", "job", counts, labels)
}
