package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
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
	step := 1 + (longest*len(counts)-1)/lettersAcross
	for i := max(slices.Index(labels, "0"), 0) % step; i < len(labels); i += step {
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
