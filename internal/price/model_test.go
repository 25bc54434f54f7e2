package price

import (
	"math"
	"math/rand/v2"
	"testing"

	"sbx/internal/price/table"
)

func flat(dollars map[string]float64) *Model {
	rates := table.Rates{}
	for key, base := range dollars {
		rates[key] = table.Rate{Base: base}
	}
	return New(rates, 0, false)
}

func TestCostAtTheEdges(t *testing.T) {
	const huge = math.MaxInt64
	input := func(dollars float64) *Model { return flat(map[string]float64{table.Input: dollars}) }
	m := flat(map[string]float64{table.Input: 1, table.CacheRead: 0.1, table.CacheWrite: 2, table.Output: 4, table.Reasoning: 5, table.WebSearches: table.Highest})
	for name, c := range map[string]struct {
		m     *Model
		usage Usage
		want  Nano
	}{
		"parts above their total":      {m, Usage{Input: 100, CacheRead: 90, CacheWrite: 90, Output: 10, Reasoning: 11}, 180_000 + 1000 + 50_000},
		"a long write with no price":   {m, Usage{Input: 10, CacheWrite: 10, CacheWriteLong: 10}, 20_000},
		"negative counts":              {m, Usage{Input: 1, CacheRead: -5, CacheWrite: math.MinInt64, Output: -1, WebSearches: -1}, 1000},
		"just above the largest Nano":  {m, Usage{Input: huge/1000 + 1}, huge},
		"far above it":                 {m, Usage{Input: huge, Output: huge, WebSearches: huge}, huge},
		"exact just below it":          {input(0.001), Usage{Input: huge - 1}, huge - 1},
		"the sum is rounded up, once":  {input(0.0004), Usage{Input: 2, Output: 1}, 2},
		"a tiny price is not free":     {input(1e-300), Usage{Input: 1}, 1},
		"noise in a price is not paid": {input(0.30000000000000004), Usage{Input: 1e6}, 3e8},
		"output is not free unsaid":    {input(1), Usage{Output: 1}, 1000},
	} {
		if got := c.m.Cost(c.usage); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestClassesOfService(t *testing.T) {
	for _, c := range []struct {
		vendor, model, service string
		serves                 bool
		costsAs                string
	}{
		{"openai", "gpt-5.4", "Priority", true, "priority"},
		{"openai", "gpt-5.4", "auto", true, ""},
		{"openai", "gpt-5.4", "ultrafast", false, "priority"},
		{"azure", "gpt-5.4", "priority", false, ""},
		{"anthropic", "claude-haiku-4-5", "standard_only", true, ""},
		{"anthropic", "claude-haiku-4-5", "flex", true, ""},
		{"anthropic", "claude-haiku-4-5", "fast", false, ""},
		{"google", "gemma-3", "priority", true, ""},
	} {
		m := find(t, c.vendor, c.model, today)
		got, want := m.Cost(Usage{Input: 10, Output: 10, Service: c.service}), m.Cost(Usage{Input: 10, Output: 10, Service: c.costsAs})
		if m.Serves(c.service) != c.serves || got != want {
			t.Errorf("%+v: serves %t, and costs %d against %d", c, m.Serves(c.service), got, want)
		}
	}
}

func TestMostAddsOnlyThePremiumsThatCanApply(t *testing.T) {
	claude, gpt := find(t, "anthropic", "claude-opus-5", today), find(t, "openai", "gpt-5.6-sol", today)
	image := find(t, "google", "gemini-3-pro-image", today)
	falling := New(table.Rates{table.Input: {Base: 10, Tiers: []table.Tier{{Start: 100, Price: 1}}}}, 0, false)
	for _, c := range []struct {
		m    *Model
		w    Worst
		want Nano
	}{
		{claude, Worst{Input: 1, Output: 1}, 5000 + 25_000},
		{claude, Worst{Input: 1, CacheWrite: true}, 6250},
		{claude, Worst{Input: 1, CacheWriteLong: true}, 10_000},
		{gpt, Worst{Input: 1}, 6250},
		{gpt, Worst{Input: 1, Service: "flex"}, 6250},
		{gpt, Worst{Input: 272_000, Output: 1}, 272_000*6250 + 30_000},
		{image, Worst{Output: 1}, 12_000},
		{image, Worst{Output: 1, ImageOutput: true}, 120_000},
		{falling, Worst{Input: 101}, 100 * 10_000},
	} {
		if got := c.m.Most(c.w); got != c.want {
			t.Errorf("%+v: got %d, want %d", c.w, got, c.want)
		}
	}
}

type dice struct{ *rand.Rand }

func (d dice) flip() bool { return d.IntN(2) == 0 }

// upTo returns a count from 0 to n: often n itself, and otherwise of any size.
func (d dice) upTo(n int64) int64 {
	if d.IntN(4) == 0 {
		return n
	}
	return int64(d.Uint64N(uint64(n)+1) >> (d.IntN(64) * d.IntN(2)))
}

// model makes one whose prices and tiers follow no sense.
func (d dice) model() *Model {
	dollars := func() float64 { return float64(d.upTo(table.Highest*1e6)) / 1e6 }
	rates := table.Rates{}
	for _, key := range table.Keys {
		if key == table.Input || d.flip() {
			start := 1 + d.upTo(1e6)
			rates[key] = table.Rate{Base: dollars(), Tiers: []table.Tier{{Start: start, Price: dollars()}, {Start: 2 * start, Price: dollars()}}[:d.IntN(3)]}
		}
	}
	return New(rates, 0, d.flip())
}

func TestMostBoundsCostAndNeverFalls(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(1, 2))}
	var models []*Model
	for _, v := range load().Vendors {
		for _, entry := range v.Models {
			if m, ok := Find(v.ID, entry.ID, at(t, today)); ok {
				models = append(models, m, d.model())
			}
		}
	}
	if len(models) < 4000 {
		t.Fatalf("only %d models", len(models))
	}
	services := []string{"", "flex", "priority", "fast", "unknown"}
	for _, m := range models {
		for range 40 {
			size := []int64{2e6, math.MaxInt64}[d.IntN(2)]
			w := Worst{d.upTo(size), d.upTo(size), services[d.IntN(len(services))], d.flip(), d.flip(), d.flip(), d.flip()}
			part := func(allowed bool) int64 {
				if allowed && d.flip() {
					return d.upTo(size)
				}
				return 0
			}
			u := Usage{
				Input: d.upTo(w.Input), Output: d.upTo(w.Output), Service: []string{"", w.Service}[d.IntN(2)],
				CacheRead: part(true), CacheWrite: part(w.CacheWrite || w.CacheWriteLong || m.writesUnasked), CacheWriteLong: part(w.CacheWriteLong),
				AudioInput: part(true), Reasoning: part(true), AudioOutput: part(w.AudioOutput), ImageOutput: part(w.ImageOutput),
			}
			less := w
			less.Input, less.Output = u.Input, u.Output
			if cost, tight, most := m.Cost(u), m.Most(less), m.Most(w); cost < 0 || cost > tight || tight > most {
				t.Fatalf("want 0 <= %d <= %d <= %d for\n%+v\n%+v\n%+v", cost, tight, most, u, w, m)
			}
		}
	}
}
