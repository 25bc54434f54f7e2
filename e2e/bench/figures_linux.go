package main

import (
	"fmt"
	"slices"
	"time"
)

// A side is one contender's turn. It returns its figure.
type side func() (float64, error)

// A series has one side's figure for each round.
type series []float64

// alternate gives each side a turn in every round, in an order that changes, so
// that a machine's slow spells fall on all of them.
func (b *bench) alternate(rounds int, sides ...side) ([]series, error) {
	all := make([]series, len(sides))
	for round := range rounds {
		for turn := range sides {
			i := (turn + round) % len(sides)
			figure, err := sides[i]()
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], figure)
		}
	}
	return all, nil
}

// rested is a side that first lets the kernel finish what the last one left it.
func rested(s side) side {
	return func() (float64, error) {
		time.Sleep(time.Second)
		return s()
	}
}

// rate turns a side that gives seconds into one that gives jobs a second.
func rate(jobs int, s side) side {
	return func() (float64, error) {
		seconds, err := s()
		return float64(jobs) / seconds, err
	}
}

// medianOf is a side whose turn is many of another's.
func medianOf(times int, s side) side {
	return func() (_ float64, err error) {
		figures := make(series, times)
		for i := 0; i < times && err == nil; i++ {
			figures[i], err = s()
		}
		return figures.median(), err
	}
}

func timed(work func() error) side {
	return func() (float64, error) {
		start := time.Now()
		err := work()
		return time.Since(start).Seconds(), err
	}
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// against pairs the figures of the same rounds.
func (s series) against(other series, combine func(own, theirs float64) float64) (paired series) {
	for i := range s {
		paired = append(paired, combine(s[i], other[i]))
	}
	return paired
}

func (s series) over(other series) series {
	return s.against(other, func(own, theirs float64) float64 { return own / theirs })
}

// A unit writes a figure.
type unit func(float64) string

func perSecond(n float64) string    { return fmt.Sprintf("%.0f/s", n) }
func seconds(s float64) string      { return fmt.Sprintf("%.2f s", s) }
func milliseconds(s float64) string { return fmt.Sprintf("%.2f ms", s*1000) }
func megabytes(n float64) string    { return fmt.Sprintf("%.0f MB", n/1e6) }
func times(ratio float64) string    { return fmt.Sprintf("%.2f×", ratio) }

// A target bounds a result. The zero value is none.
type target struct{ least, most float64 }

// A row is one line of the table.
type row struct {
	work, own, baseline string
	result              series
	unit                unit
	target
}

// ratio returns the row that compares two sides.
func ratio(work string, u unit, own series, baseline string, theirs series, t target) row {
	return row{work, u(own.median()), u(theirs.median()) + " " + baseline, own.over(theirs), times, t}
}

// alone returns the row of a figure that has no baseline.
func alone(work string, u unit, figures series, t target) row {
	return row{work: work, result: figures, unit: u, target: t}
}

func (r row) String() string {
	median, result, goal := r.result.median(), r.unit(r.result.median()), "\t"
	if len(r.result) > 1 {
		result += fmt.Sprintf(" (%s to %s)", r.unit(slices.Min(r.result)), r.unit(slices.Max(r.result)))
	}
	verdict := map[bool]string{true: "\tmet", false: "\tMISSED"}
	if r.least > 0 {
		goal = "at least " + r.unit(r.least) + verdict[median >= r.least]
	} else if r.most > 0 {
		goal = "at most " + r.unit(r.most) + verdict[median <= r.most]
	}
	return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", r.work, r.own, r.baseline, result, goal)
}
