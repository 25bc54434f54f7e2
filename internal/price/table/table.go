// Package table is the format of the price table, which gen writes and price
// reads. Its keys are those of genai-prices wherever they mean the same.
package table

import "encoding/json"

// Table is the whole file.
type Table struct {
	Source  string   `json:"source"`
	Date    string   `json:"date"`
	Vendors []Vendor `json:"vendors"`
}

// Vendor is a seller of models.
type Vendor struct {
	ID string `json:"id"`
	// URL matches its base URLs, written with no port.
	URL Rule `json:"url"`
	// Names matches the models that are taken for its own when no vendor is known.
	Names Rule `json:"names,omitzero"`
	// Fallbacks are the vendors whose models it resells at their standard prices.
	Fallbacks []string `json:"fallbacks,omitempty"`
	Models    []Model  `json:"models"`
}

// Model is one entry of a vendor. The first that matches a name decides.
type Model struct {
	ID            string `json:"id"`
	Match         Rule   `json:"match"`
	ContextWindow int64  `json:"context_window,omitempty"`
	// Of Prices the last that is in force applies, or else the first.
	Prices []Period `json:"prices"`
	// Services change single prices for a class of service. For each key, the
	// first that is in force applies.
	Services []Period `json:"services,omitempty"`
}

// Period is a set of prices and the time at which they are in force, in UTC.
type Period struct {
	Service string `json:"service,omitempty"`
	Since   string `json:"since,omitempty"` // YYYY-MM-DD
	From    string `json:"from,omitempty"`  // HH:MM:SS, each day
	Until   string `json:"until,omitempty"` // the same; may lie past midnight
	// Rates is nil if the model is charged for in a way that cannot be counted.
	Rates Rates `json:"rates,omitempty"`
}

// Rates holds prices by their key.
type Rates map[string]Rate

// The keys of Rates: dollars for a million tokens, or for a thousand of the rest.
const (
	Input          = "input_mtok"
	Output         = "output_mtok"
	CacheRead      = "cache_read_mtok"
	CacheWrite     = "cache_write_mtok"
	CacheWriteLong = "cache_write_1h_mtok"
	AudioInput     = "input_audio_mtok"
	Reasoning      = "output_reasoning_mtok"
	AudioOutput    = "output_audio_mtok"
	ImageOutput    = "output_image_mtok"
	WebSearches    = "web_searches_kcount"
	Requests       = "requests_kcount"
)

// Keys lists every key of Rates.
var Keys = []string{Input, Output, CacheRead, CacheWrite, CacheWriteLong, AudioInput, Reasoning, AudioOutput, ImageOutput, WebSearches, Requests}

// Highest is the highest price, in dollars.
const Highest = 1_000_000

// Rate is a price in dollars. In JSON, one without tiers is a bare number.
type Rate struct {
	Base  float64 `json:"base"`
	Tiers []Tier  `json:"tiers"` // by rising Start
}

// Tier is the price for the whole of a call whose input is above Start tokens.
type Tier struct {
	Start int64   `json:"start"`
	Price float64 `json:"price"`
}

type tiered Rate

// MarshalJSON implements json.Marshaler.
func (r Rate) MarshalJSON() ([]byte, error) {
	if len(r.Tiers) == 0 {
		return json.Marshal(r.Base)
	}
	return json.Marshal(tiered(r))
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Rate) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, (*tiered)(r))
	}
	return json.Unmarshal(data, &r.Base)
}
