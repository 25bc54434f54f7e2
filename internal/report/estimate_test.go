package report

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func near(t *testing.T, what string, got *float64, want float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s: got none, want %v", what, want)
	} else if !(math.Abs(*got-want) <= 5e-5) {
		t.Errorf("%s: got %v, want %v", what, *got, want)
	}
}

func times(n int, x float64) []float64 { return slices.Repeat([]float64{x}, n) }

func TestIntervalsHaveTheirWorkedValues(t *testing.T) {
	for _, c := range []struct {
		name, method    string
		values          []float64
		mean, low, high float64
	}{
		// Wilson's interval for 8 of 10, and at the ends, where it is z²/(n+z²) wide.
		{"8 of 10", wilson, append(times(8, 1), 0, 0), 0.8, 0.49016, 0.94332},
		{"none of 10", wilson, times(10, 0), 0, 0, 0.27753},
		{"all of 10", wilson, times(10, 1), 1, 0.72247, 1},
		// The padded variance is z²/4/(10+z²), so they count as 10(10+z²)/z² = 36.03 trials.
		{"ten halves", wilson, times(10, 0.5), 0.5, 0.34481, 0.65519},
		// 6 up and 2 down of 20: 4/22 ± z√((10/22 - (4/22)²)/22).
		{"paired", bonettPrice, slices.Concat(times(6, 1), times(2, -1), times(12, 0)), 0.2, -0.08947, 0.45311},
		// 3 ± 2.776445 √(2.5/5).
		{"wide", student, []float64{1, 2, 3, 4, 5}, 3, 1.03676, 4.96324},
		// 5 ± 12.706205 × 5.
		{"two wide", student, []float64{0, 10}, 5, -58.53102, 68.53102},
	} {
		e := estimate(c.values, len(c.values), c.method)
		near(t, c.name, e.Value, c.mean)
		near(t, c.name+", low", e.Low, c.low)
		near(t, c.name+", high", e.High, c.high)
	}
}

func TestThereIsNoIntervalWithoutEvidence(t *testing.T) {
	for _, values := range [][]float64{{7}, {7, 7, 7}} {
		if e := estimate(values, len(values), student); *e.Value != 7 || e.Low != nil || e.High != nil {
			t.Errorf("%v: got %+v", values, e)
		}
	}
	if e := estimate(nil, 3, wilson); e != (Estimate{LeftOut: 3}) {
		t.Errorf("no values: got %+v", e)
	}
}

// Each task passes at a rate of its own, so that its samples are not independent.
func TestIntervalsHoldTheTrueMean(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(rate float64, samples int) (share float64) {
		for range samples {
			if random.Float64() < rate {
				share += 1 / float64(samples)
			}
		}
		return share
	}
	const runs = 2000
	for _, tasks := range []int{10, 40, 164} {
		for _, samples := range []int{1, 10} {
			for _, power := range []float64{0.2, 1, 9} { // the mean of u^power is 1/(power+1)
				truth, held := 1/(power+1), map[string]int{}
				for range runs {
					scores, changes := make([]float64, tasks), make([]float64, tasks)
					for i := range scores {
						rate := math.Pow(random.Float64(), power)
						scores[i] = draw(rate, samples)
						changes[i] = draw(rate/2, samples) - scores[i]
					}
					if e := estimate(scores, tasks, wilson); *e.Low <= truth && truth <= *e.High {
						held[wilson]++
					}
					if e := estimate(changes, tasks, bonettPrice); *e.Low <= -truth/2 && -truth/2 <= *e.High {
						held[bonettPrice]++
					}
				}
				if min(held[wilson], held[bonettPrice]) < runs*92/100 {
					t.Errorf("%d tasks of %d samples, with a mean of %.2f: of %d intervals, %v hold it", tasks, samples, truth, runs, held)
				}
			}
		}
	}
}

func TestPassAtKHasItsWorkedValues(t *testing.T) {
	for _, c := range []struct {
		n, c, k int
		want    float64
	}{
		{5, 0, 3, 0}, {5, 5, 1, 1}, {5, 2, 1, 0.4}, {5, 1, 5, 1}, {5, 3, 3, 1},
		{5, 2, 2, 1 - 3.0/10}, {10, 3, 5, 1 - 21.0/252}, {1_000_000, 1, 250_000, 0.25},
	} {
		if got := passAtK(c.n, c.c, c.k); math.Abs(got-c.want) > 1e-12 {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestPercentilesInterpolate(t *testing.T) {
	if got, want := *percentiles([]float64{10, 20, 30, 40, 100}), (Percentiles{Mean: 40, P50: 30, P90: 76, P95: 88, P99: 97.6, Max: 100}); got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestRoundingNeverShowsAllOrNothing(t *testing.T) {
	equal(t, "scores", []string{asScore(0.99996), asScore(0.00004), asScore(1), asScore(0.25), asPercent(0.99996)}, "[0.99996 0.00004 1.000 0.250 99.996%]")
}
