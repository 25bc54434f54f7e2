package provider

import (
	"time"

	"sbx/internal/price"
)

// Price returns what a model costs here at a time, or false if it has no price.
// The operator's prices come first, then the table's for the vendor at BaseURL.
// An unknown host, such as a gateway, is taken to ask what the model's maker does.
func (p *Provider) Price(model string, at time.Time) (*price.Model, bool) {
	vendor := price.VendorOf(p.BaseURL)
	for _, o := range p.overrides {
		if o.pattern.MatchString(model) {
			unasked := p.API != "anthropic" && price.WritesUnasked(model)
			return price.New(o.rates, contextWindow(vendor, model, at), unasked), true
		}
	}
	if vendor != "" {
		return price.Find(vendor, model, at)
	}
	if m, ok := price.Find(vendorOfAPI(p.API), model, at); ok {
		return m, true
	}
	return price.Find("", model, at)
}

// contextWindow is 0 for an unknown vendor, which may run any model under any name.
func contextWindow(vendor, model string, at time.Time) int64 {
	if vendor != "" {
		if m, ok := price.Find(vendor, model, at); ok {
			return m.ContextWindow()
		}
	}
	return 0
}

// vendorOfAPI returns the maker of an API, or "" if there is no such API.
func vendorOfAPI(api string) string {
	return map[string]string{"openai": "openai", "anthropic": "anthropic", "gemini": "google", "bedrock": "aws"}[api]
}
