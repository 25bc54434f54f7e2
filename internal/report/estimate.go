package report

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

// Estimate is a mean over tasks, with its 95% interval.
type Estimate struct {
	Value *float64 `json:"value"` // nil if no task counts
	// Low and High are nil if there is no Value, or if the tasks say nothing of its spread.
	Low    *float64 `json:"low"`
	High   *float64 `json:"high"`
	Method string   `json:"method,omitempty"` // of the interval
	// Tasks count towards it, and LeftOut have too few scored samples to.
	Tasks   int `json:"tasks"`
	LeftOut int `json:"tasks_left_out"`
}

// The methods of an interval.
const (
	wilson      = "wilson"
	bonettPrice = "bonett-price"
	student     = "student-t"
)

const (
	missRate = 0.05
	z        = 1.959963984540054 // the normal quantile for that rate, on two sides
)

// A mean adds up numbers. Workers refuse a score whose square could overflow.
type mean struct {
	sum float64
	n   int
}

func (m *mean) add(x float64) { m.sum, m.n = m.sum+x, m.n+1 }

func (m mean) value() float64 { return m.sum / float64(m.n) }

// estimate returns the mean of one value for each task that counts, out of so many tasks.
func estimate(values []float64, tasks int, method string) Estimate {
	e := Estimate{Tasks: len(values), LeftOut: tasks - len(values)}
	if len(values) == 0 {
		return e
	}
	var m mean
	for _, x := range values {
		m.add(x)
	}
	centre := m.value()
	e.Value = &centre
	var low, high float64
	switch method {
	case wilson:
		low, high = wilsonInterval(values, centre)
	case bonettPrice:
		middle, variance, n := padded(values, -1, 1, 1)
		half := z * math.Sqrt(variance/n)
		low, high = max(middle-half, -1), min(middle+half, 1)
	default:
		half := studentMargin(values, centre)
		if half == 0 {
			return e
		}
		low, high = centre-half, centre+half
	}
	e.Low, e.High, e.Method = new(min(low, centre)), new(max(high, centre)), method
	return e
}

// padded returns the mean, variance and number of some values, together with weight
// more at each end of their range. Those keep the variance from vanishing when a
// few tasks happen to agree.
func padded(values []float64, least, most, weight float64) (middle, variance, n float64) {
	sum, squares := weight*(least+most), weight*(least*least+most*most)
	for _, x := range values {
		sum, squares = sum+x, squares+x*x
	}
	n = float64(len(values)) + 2*weight
	middle = sum / n
	return middle, squares/n - middle*middle, n
}

// wilsonInterval is for values from 0 to 1. Those that are all 0 or 1 vary as much as
// their mean allows, and get Wilson's own interval. Others count as that many more
// trials as they vary less.
func wilsonInterval(values []float64, p float64) (low, high float64) {
	middle, variance, _ := padded(values, 0, 1, z*z/2)
	n := float64(len(values)) * middle * (1 - middle) / variance
	centre := (p*n + z*z/2) / (n + z*z)
	half := z * math.Sqrt(n*p*(1-p)+z*z/4) / (n + z*z)
	return max(centre-half, 0), min(centre+half, 1)
}

// studentMargin returns half the width of Student's t interval, or zero if the values do not vary.
func studentMargin(values []float64, centre float64) float64 {
	if !slices.ContainsFunc(values, func(x float64) bool { return !same(x, values[0]) }) {
		return 0
	}
	var squares float64
	for _, x := range values {
		squares += (x - centre) * (x - centre)
	}
	n := float64(len(values))
	t := math.Sqrt((n - 1) * (1/mathext.InvRegIncBeta((n-1)/2, 0.5, missRate) - 1))
	return t * math.Sqrt(squares/(n-1)/n)
}

// same reports whether two means differ only as sums in another order do, also where their terms cancel.
func same(a, b float64) bool { return math.Abs(a-b) <= 1e-12*max(math.Abs(a), math.Abs(b), 1e-2) }

// passAtK is the chance that k of n samples, drawn without replacement, hold one of
// the c that passed: 1 - C(n-c, k) / C(n, k). It needs k <= n.
func passAtK(n, c, k int) float64 {
	switch {
	case n-c < k:
		return 1
	case k == 1: // with no rounding of a product
		return float64(c) / float64(n)
	}
	none := 1.0
	for i := range min(c, k) { // the ratio is symmetric in c and k
		none *= float64(n-max(c, k)-i) / float64(n-i)
	}
	return 1 - none
}

// percentiles describes sorted values, and interpolates between neighbours.
func percentiles(sorted []float64) *Percentiles {
	if len(sorted) == 0 {
		return nil
	}
	var m mean
	for _, x := range sorted {
		m.add(x)
	}
	last := len(sorted) - 1
	tidy := func(x float64) float64 { return math.Round(x*1000) / 1000 }
	at := func(share float64) float64 {
		whole, part := math.Modf(share * float64(last))
		below, above := sorted[int(whole)], sorted[min(int(whole)+1, last)]
		return tidy(below + part*(above-below))
	}
	return &Percentiles{Mean: tidy(m.value()), P50: at(0.5), P90: at(0.9), P95: at(0.95), P99: at(0.99), Max: sorted[last]}
}
