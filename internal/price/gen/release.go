package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/price/table"
)

// release is what dump.py prints.
type release struct {
	Licence   string
	Providers []provider
}

type provider struct {
	ID         string
	APIPattern string   `json:"api_pattern"`
	ModelMatch clause   `json:"model_match"`
	Fallbacks  []string `json:"fallback_model_providers"`
	Models     []model
}

type model struct {
	ID            string
	Match         clause
	ContextWindow int64           `json:"context_window"`
	Prices        json.RawMessage // rates, or a list of conditionals
	Variants      []conditional   `json:"price_variants"`
}

type conditional struct {
	When, Constraint map[string]string
	Prices           table.Rates
}

func (p provider) convert() (v table.Vendor, err error) {
	v = table.Vendor{ID: p.ID, Fallbacks: p.Fallbacks}
	if v.URL, err = urlRule(p.APIPattern); err != nil {
		return v, err
	}
	if err := p.ModelMatch.addTo(&v.Names); err != nil {
		return v, err
	}
	for _, m := range p.Models {
		entry, err := m.convert(p.ID)
		if err != nil {
			return v, fmt.Errorf("%s: %w", m.ID, err)
		}
		v.Models = append(v.Models, entry)
	}
	return v, nil
}

// convert keeps a model that cannot be priced too, or a looser rule further down
// could give it another model's price.
func (m model) convert(vendor string) (table.Model, error) {
	entry := table.Model{ID: m.ID, ContextWindow: m.ContextWindow}
	if err := m.Match.addTo(&entry.Match); err != nil {
		return entry, err
	}
	standard := make([]conditional, 1)
	var into any = &standard[0].Prices
	if m.Prices[0] == '[' {
		into = &standard
	}
	if err := json.Unmarshal(m.Prices, into); err != nil {
		return entry, err
	}
	for _, c := range standard {
		p, err := c.period()
		if err != nil {
			return entry, err
		}
		if len(c.Prices) == 0 && isFree(vendor, m.ID) {
			p.Rates = table.Rates{table.Input: {}}
		} else if _, ok := p.Rates[table.Input]; !ok {
			p.Rates = nil
		}
		entry.Prices = append(entry.Prices, p)
	}
	for _, c := range m.Variants {
		p, err := c.period()
		if err != nil {
			return entry, err
		}
		p.Service = cmp.Or(c.When["service_tier"], c.When["speed"], c.When["processing"])
		if p.Service != "" && len(c.When) == 1 && len(p.Rates) > 0 {
			entry.Services = append(entry.Services, p)
		}
	}
	return entry, nil
}

// isFree reports whether a model with no prices costs nothing. The source writes
// an unknown price, and one by the song or the seat, in the same way.
func isFree(vendor, id string) bool {
	return strings.HasSuffix(id, ":free") || vendor == "google" && strings.HasPrefix(id, "gemma-")
}

// ignored are the prices that leave a model priced though they are not counted.
var ignored = []string{
	"cache_audio_read_mtok",   // cached audio is charged as fresh audio, which is dearer
	"storage_searches_kcount", // the fee of a hosted tool, and no part of a plain call
}

func (c conditional) period() (p table.Period, _ error) {
	for key, value := range c.Constraint {
		clock, utc := strings.CutSuffix(value, "+00:00")
		switch {
		case key == "start_date":
			p.Since = value
		case key == "start_time" && utc:
			p.From = clock
		case key == "end_time" && utc:
			p.Until = clock
		default:
			return p, fmt.Errorf("unknown constraint %s: %s", key, value)
		}
	}
	p.Rates = table.Rates{}
	for key, rate := range c.Prices {
		if slices.Contains(table.Keys, key) {
			p.Rates[key] = rate
		} else if !slices.Contains(ignored, key) {
			p.Rates = nil
			break
		}
	}
	return p, nil
}
