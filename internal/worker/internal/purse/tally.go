package purse

import (
	"slices"

	"sbx/internal/price"
	"sbx/jobs"
)

const (
	// mostModels bounds the names in one attempt's bill. Later ones share a charge.
	mostModels = 16
	// LongestName bounds the name of a model.
	LongestName = 200

	// nanosPerUnit is the size of the unit of a jobs.USD.
	nanosPerUnit = 1000
	mostNanos    = 4e18 // two of which do not overflow
)

// A Line is one call or one report.
type Line struct {
	// Charge has no CostUSD.
	jobs.Charge
	Cost price.Nano
	// Alias is the name by which a metered call's reply knew its model.
	Alias string
	// Extra is set on a report that is not of any metered call.
	Extra bool
}

// Spend rounds the line's cost up.
func (l Line) Spend() jobs.Spend { return SpendOf(l.Cost, l.Tokens) }

// Dollars returns the line's cost, which it does not round.
func (l Line) Dollars() float64 { return float64(l.Cost) / 1e9 }

// CostOf is the inverse of SpendOf.
func CostOf(spend jobs.Spend) price.Nano { return price.Nano(spend.CostUSD) * nanosPerUnit }

// SpendOf rounds a cost up.
func SpendOf(cost price.Nano, tokens int64) jobs.Spend {
	return jobs.Spend{CostUSD: jobs.USD((min(cost, mostNanos) + nanosPerUnit - 1) / nanosPerUnit), Tokens: tokens}
}

// A tally adds up one attempt's lines. It rounds only the sums.
type tally struct {
	lines   []Line
	metered map[string]bool // by a model's name or alias
}

func (t *tally) add(line Line) {
	if line.Source == jobs.Metered && len(t.metered) < 4*mostModels {
		if t.metered == nil {
			t.metered = map[string]bool{}
		}
		t.metered[line.Model], t.metered[line.Alias] = true, true
	}
	same := func(l Line) bool { return l.Same(line.Charge) && l.Extra == line.Extra }
	if len(line.Model) > LongestName || len(t.lines) >= mostModels && line.Model != "" && !slices.ContainsFunc(t.lines, same) {
		line.Extra = line.Extra || line.Source == jobs.Reported && !t.metered[line.Model]
		line.Provider, line.Model = "", jobs.OtherModels
	}
	if i := slices.IndexFunc(t.lines, same); i >= 0 {
		t.lines[i].Charge, t.lines[i].Cost = t.lines[i].Plus(line.Charge), min(t.lines[i].Cost+min(line.Cost, mostNanos), mostNanos)
	} else {
		line.Cost = min(line.Cost, mostNanos)
		t.lines = append(t.lines, line)
	}
}

// bill counts a call that is both metered and reported once: of the reports that
// could be of metered calls, it has only what they add up to beyond those.
func (t *tally) bill() (bill jobs.Bill) {
	var metered, twice jobs.Spend
	for _, line := range t.lines {
		line.Charge.Spend = line.Spend()
		if line.Source == jobs.Metered {
			metered = metered.Plus(line.Charge.Spend)
		} else if len(t.metered) > 0 && !line.Extra && (line.Model == "" || line.Model == jobs.OtherModels || t.metered[line.Model]) {
			twice = twice.Plus(line.Charge.Spend)
			continue
		}
		bill = bill.Plus(line.Charge)
	}
	if beyond := twice.Less(metered); beyond != (jobs.Spend{}) {
		bill = bill.Plus(jobs.Charge{Source: jobs.Reported, Spend: beyond})
	}
	return bill
}
