package price

import (
	"maps"
	"slices"
	"strings"

	"sbx/internal/price/table"
)

// Model holds the prices of one model at one time. It never changes, so it may be
// shared. Its methods take a negative count as zero, round up to a Nano, and give
// the largest Nano for an amount beyond that.
type Model struct {
	standard      tariff
	services      map[string]tariff
	window        int64
	writesUnasked bool
}

// New returns a model with only the standard class of service. The rates must
// hold table.Input, and each price must lie from 0 to table.Highest.
func New(rates table.Rates, contextWindow int64, writesUnasked bool) *Model {
	return &Model{standard: newTariff(rates), services: map[string]tariff{}, window: contextWindow, writesUnasked: writesUnasked}
}

// ContextWindow returns the most tokens that the model takes in, or 0 if that is
// not known.
func (m *Model) ContextWindow() int64 { return m.window }

// Serves reports whether the price of a class of service is known, or known to be
// no higher than the standard one. A free model serves every class.
func (m *Model) Serves(service string) bool {
	_, known := m.tariffs(service)
	return known || m.standard.free()
}

// Cost returns what u costs. Parts that add up to more than their total are cut
// down to it. A class that m does not serve costs as much as the dearest it does.
func (m *Model) Cost(u Usage) (cost Nano) {
	tariffs, _ := m.tariffs(u.Service)
	for _, t := range tariffs {
		cost = max(cost, t.cost(u))
	}
	return cost
}

// Most returns the highest Cost of a Usage that w allows, and never falls as
// w.Input or w.Output grows. Any w allows cache reads, audio input, reasoning, and
// the standard class in place of the one asked for. None allows web searches.
func (m *Model) Most(w Worst) Nano {
	w.CacheWrite = w.CacheWrite || w.CacheWriteLong || m.writesUnasked
	most := m.standard.most(w)
	tariffs, _ := m.tariffs(w.Service)
	for _, t := range tariffs {
		most = max(most, t.most(w))
	}
	return most
}

// tariffs returns the one tariff of a known class, and all of them for another.
func (m *Model) tariffs(service string) (_ []tariff, known bool) {
	service = strings.ToLower(service)
	if t, ok := m.services[service]; ok {
		return []tariff{t}, true
	}
	switch service {
	case "", "auto", "default", "standard", "standard_only", "on_demand", "unspecified", "service_tier_unspecified",
		"flex", "batch": // cheaper, wherever they are offered
		return []tariff{m.standard}, true
	}
	return slices.AppendSeq([]tariff{m.standard}, maps.Values(m.services)), false
}
