package price

import (
	_ "embed"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/lazy"
	"sbx/internal/price/table"
)

//go:generate go run ./gen 0.4.0 2026-12-25

//go:embed prices.json
var tableJSON string

// longestName bounds the work of a look-up. A Bedrock ARN may be this long.
const longestName = 2048

// load parses the table on first use: most runs of the binary never need it.
var load = sync.OnceValue(func() (t table.Table) {
	if err := json.Unmarshal([]byte(tableJSON), &t); err != nil {
		panic("the embedded price table is broken: " + err.Error())
	}
	return t
})

// compactDate matches a date in a name that is written without dashes.
var compactDate = lazy.Regexp(`-(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(-|:|$)`)

// VendorOf returns the vendor whose API is at baseURL, or "" if none is known.
func VendorOf(baseURL string) string {
	u, err := url.Parse(baseURL)
	if err != nil {
		return ""
	}
	plain := strings.ToLower(u.Scheme + "://" + strings.TrimSuffix(u.Hostname(), ".") + u.EscapedPath())
	for _, v := range load().Vendors {
		if v.URL.Matches(plain) {
			return v.ID
		}
	}
	return ""
}

// Find returns the prices that a vendor asks for a model at a time. The vendor is
// a provider id of genai-prices, or "" to guess it from the model's name. A model
// that is unknown, or is charged for in a way that Usage cannot count, gives false.
func Find(vendor, model string, at time.Time) (*Model, bool) {
	if len(model) > longestName {
		return nil, false
	}
	name := strings.TrimPrefix(strings.ToLower(model), "models/") // as Gemini may write it
	var entry *table.Model
	var resold bool
	if vendor == "" {
		entry, resold = guess(name)
	} else {
		entry, resold = lookUp(vendor, name)
	}
	if entry == nil {
		return nil, false
	}
	standard := entry.Prices[0].Rates
	for _, p := range entry.Prices {
		if inForce(p, at) {
			standard = p.Rates
		}
	}
	if standard == nil {
		return nil, false
	}
	m := New(standard, entry.ContextWindow, WritesUnasked(entry.ID))
	if !resold {
		m.addServices(standard, entry.Services, at)
	}
	return m, true
}

// WritesUnasked reports whether a model may charge for cache writes that the call
// did not ask for. Only Claude is known not to.
func WritesUnasked(model string) bool { return !strings.Contains(strings.ToLower(model), "claude") }

func (m *Model) addServices(standard table.Rates, services []table.Period, at time.Time) {
	merged := map[string]table.Rates{}
	for _, p := range slices.Backward(services) {
		if !inForce(p, at) {
			continue
		}
		if merged[p.Service] == nil {
			merged[p.Service] = maps.Clone(standard)
		}
		maps.Copy(merged[p.Service], p.Rates)
	}
	for service, rates := range merged {
		m.services[service] = newTariff(rates)
	}
}

// guess takes a name that starts with a vendor, such as "openai/gpt-4o", for
// OpenRouter's, or else for that vendor's. Any other belongs to the first vendor
// whose names look like it, or to OpenAI, whose embedding models follow no pattern.
func guess(name string) (entry *table.Model, resold bool) {
	if vendor, rest, ok := strings.Cut(name, "/"); ok && vendorByID(vendor).ID != "" {
		if entry, resold = lookUp("openrouter", name); entry == nil {
			entry, resold = lookUp(vendor, rest)
		}
		if entry != nil {
			return entry, resold
		}
	}
	for _, v := range load().Vendors {
		if v.Names.Matches(name) {
			return lookUp(v.ID, name)
		}
	}
	return lookUp("openai", name)
}

// lookUp returns the entry for a lower-case name, or nil, and whether it is that
// of another vendor.
func lookUp(vendor, name string) (entry *table.Model, resold bool) {
	sellers := append([]string{vendor}, vendorByID(vendor).Fallbacks...)
	for _, spelling := range []string{name, compactDate().ReplaceAllString(name, "-$1-$2-$3$4")} {
		for _, seller := range sellers {
			models := vendorByID(seller).Models
			for i := range models {
				if models[i].Match.Matches(spelling) {
					return &models[i], seller != vendor
				}
			}
		}
	}
	return nil, false
}

// vendorByID gives a vendor without models for an unknown id.
func vendorByID(id string) table.Vendor {
	for _, v := range load().Vendors {
		if v.ID == id {
			return v
		}
	}
	return table.Vendor{}
}

func inForce(p table.Period, at time.Time) bool {
	day, clock := at.UTC().Format(time.DateOnly), at.UTC().Format(time.TimeOnly)
	switch {
	case p.From == "":
		return day >= p.Since
	case p.Until < p.From:
		return clock >= p.From || clock < p.Until
	}
	return clock >= p.From && clock < p.Until
}
