package provider

import (
	"testing"
	"time"

	"sbx/internal/price"
)

const pricedProviders = `
providers:
  - name: openai
    prices:
      gpt-4o-mini: {input_mtok: 9, output_mtok: 9}
  - {name: gateway, api: openai, base_url: 'http://localhost'}
  - {name: bedrock, api: bedrock, base_url: 'http://localhost'}
  - name: local
    api: openai
    base_url: http://localhost
    prices:
      "*": {input_mtok: 0, output_mtok: 0}
      "a*": {input_mtok: 1, output_mtok: 0}
      "a.b*c": {input_mtok: 2, output_mtok: 0}
      a.bc: {input_mtok: 3, output_mtok: 0}
      full:
        input_mtok: {base: 1, tiers: [{start: 10, price: 2}]}
        output_mtok: 3
        cache_read_mtok: 0.5
        cache_write_mtok: 4
        cache_write_1h_mtok: 5
        output_reasoning_mtok: 6
        web_searches_kcount: 7
`

func priceOf(t *testing.T, provider, model string) (*price.Model, bool) {
	t.Helper()
	providers, err := load(t, pricedProviders, env{"OPENAI_API_KEY": "a"})
	for _, p := range providers {
		if p.Name == provider {
			return p.Price(model, time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC))
		}
	}
	t.Fatalf("no provider %s: %v", provider, err)
	return nil, false
}

func TestWhereAPriceComesFrom(t *testing.T) {
	const unpriced = -1
	for _, c := range []struct {
		provider, model string
		token           price.Nano
	}{
		{"local", "a.bc", 3000},
		{"local", "A.BC", 3000},
		{"local", "a.b/x/c", 2000},
		{"local", "axbc", 1000},
		{"local", "a.bcd", 1000},
		{"local", "gpt-4o", 0},
		{"openai", "gpt-4o-mini", 9000},
		{"openai", "gpt-4o", 2500},
		{"openai", "claude-opus-5", unpriced},
		{"gateway", "gpt-4o", 2500},
		{"gateway", "claude-opus-5", 5000},
		{"gateway", "no-such-model", unpriced},
		{"bedrock", "amazon.nova-pro-v1:0", 800},
	} {
		got := price.Nano(unpriced)
		if m, ok := priceOf(t, c.provider, c.model); ok {
			got = m.Cost(price.Usage{Input: 1})
		}
		if got != c.token {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestEachKeyOfAnOverrideCounts(t *testing.T) {
	m, _ := priceOf(t, "local", "full")
	u := price.Usage{Input: 11, CacheRead: 1, CacheWrite: 5, CacheWriteLong: 2, Output: 10, Reasoning: 4, WebSearches: 1}
	if got, want := m.Cost(u), price.Nano(5*2000+500+3*4000+2*5000+6*3000+4*6000+7e6); got != want {
		t.Errorf("got %d, want %d", got, want)
	}
	if got := m.Most(price.Worst{Input: 1}); got != 4000 {
		t.Errorf("a token may cost %d, want the price of a cache write", got)
	}
}

func TestAnOverrideKeepsTheContextWindowOnlyAtAKnownVendor(t *testing.T) {
	for provider, want := range map[string]int64{"openai": 128_000, "local": 0} {
		if m, _ := priceOf(t, provider, "gpt-4o-mini"); m.ContextWindow() != want {
			t.Errorf("%s: got %d, want %d", provider, m.ContextWindow(), want)
		}
	}
}
