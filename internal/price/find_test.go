package price

import (
	"strings"
	"testing"
	"time"

	"sbx/internal/price/table"
)

const today = "2026-12-25 12:00"

// at returns a UTC time as it is in a zone where the day and the hour differ.
func at(t *testing.T, utc string) time.Time {
	t.Helper()
	when, err := time.Parse("2006-01-02 15:04", utc)
	if err != nil {
		t.Fatal(err)
	}
	return when.In(time.FixedZone("", -7*3600))
}

func find(t *testing.T, vendor, model, utc string) *Model {
	t.Helper()
	m, ok := Find(vendor, model, at(t, utc))
	if !ok {
		t.Fatalf("%s of %q has no price", model, vendor)
	}
	return m
}

// The amounts are those of calc_price in genai-prices 0.4.0.
func TestCostAgreesWithTheSource(t *testing.T) {
	for _, c := range []struct {
		vendor, model, at string
		usage             Usage
		want              Nano
	}{
		{"openai", "gpt-4o", today, Usage{Input: 1000, Output: 100, CacheRead: 400, Reasoning: 50}, 3_000_000},
		{"", "GPT-4o-mini", today, Usage{Input: 1000, Output: 100}, 210_000},
		{"openai", "gpt-5.2-20251211", today, Usage{Input: 1000, Output: 100}, 3_150_000},
		{"openai", "text-embedding-3-small", today, Usage{Input: 7}, 140},
		{"anthropic", "claude-opus-5", today, Usage{Input: 1000, Output: 100, CacheRead: 100, CacheWrite: 500, CacheWriteLong: 200, WebSearches: 2}, 28_425_000},
		{"anthropic", "claude-opus-5", today, Usage{Input: 1000, Output: 100, Service: "fast"}, 15_000_000},
		{"google", "gemini-2.5-pro", "2026-11-30 23:59", Usage{Input: 200000, Output: 1000}, 260_000_000},
		{"google", "gemini-2.5-pro", "2026-11-30 23:59", Usage{Input: 200001, Output: 1000}, 515_002_500},
		{"google", "gemini-2.5-pro", "2026-12-01 00:00", Usage{Input: 200001, Output: 1000}, 153_750_750},
		{"google", "gemini-2.5-flash", "2026-11-01 00:00", Usage{Input: 1000, Output: 100, AudioInput: 600}, 970_000},
		{"google", "gemini-3-pro-image-preview", today, Usage{Input: 1000, Output: 100, ImageOutput: 80}, 11_840_000},
		{"openai", "gpt-audio", today, Usage{Input: 1000, Output: 100, AudioInput: 10, AudioOutput: 60}, 7_035_000},
		{"openai", "gpt-5.6-sol", "2026-11-01 00:00", Usage{Input: 1000, Output: 100, Service: "priority"}, 12_000_000},
		{"openai", "gpt-5.6-sol", today, Usage{Input: 1000, Output: 100, Service: "priority"}, 16_000_000},
		{"openai", "gpt-5.6-sol", today, Usage{Input: 300000, CacheWrite: 1000, Service: "flex"}, 1_501_250_000},
		{"azure", "gpt-5.6-sol", today, Usage{Input: 1000, Output: 100, Service: "flex"}, 8_000_000},
		{"deepseek", "deepseek-v4-pro", "2026-12-25 01:00", Usage{Input: 1000, Output: 100}, 1_716_000},
		{"deepseek", "deepseek-v4-pro", "2026-12-25 04:00", Usage{Input: 1000, Output: 100}, 858_000},
		{"perplexity", "sonar", today, Usage{Input: 1000, Output: 100}, 13_100_000},
		{"openrouter", "perplexity/sonar-deep-research", today, Usage{Input: 1000, Output: 100, Reasoning: 90}, 2_350_000},
		{"aws", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", today, Usage{Input: 1000, Output: 100}, 4_950_000},
		{"", "mistral-large-latest", today, Usage{Input: 1000, Output: 100}, 2_600_000},
		{"google", "gemma-3", today, Usage{Input: 1000, Output: 100}, 0},
	} {
		if got := find(t, c.vendor, c.model, c.at).Cost(c.usage); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestOtherSpellingsOfAName(t *testing.T) {
	u := Usage{Input: 1000, Output: 100}
	for name, same := range map[string][2]string{
		"models/gemini-2.5-flash":        {"google", "gemini-2.5-flash"},
		"text-embedding-3-small":         {"openai", "text-embedding-3-small"},
		"groq/llama-3.3-70b-versatile":   {"groq", "llama-3.3-70b-versatile"},
		"anthropic/claude-opus-4.7-fast": {"openrouter", "anthropic/claude-opus-4.7-fast"},
	} {
		if got, want := find(t, "", name, today).Cost(u), find(t, same[0], same[1], today).Cost(u); got != want {
			t.Errorf("%s costs %d, want %d", name, got, want)
		}
	}
}

func TestWhatCannotBeCountedHasNoPrice(t *testing.T) {
	for why, c := range map[string][2]string{
		"unknown model":            {"openai", "no-such-model"},
		"unknown vendor":           {"nobody", "gpt-4o"},
		"another vendor's":         {"anthropic", "gpt-4o"},
		"weights that anyone runs": {"", "meta-llama/llama-3.3-70b-instruct"},
		"no name":                  {"", ""},
		"too long a name":          {"anthropic", "claude-2" + strings.Repeat("x", longestName)},
		"by the hour":              {"openai", "whisper-1"},
		"by tokens and by images":  {"openai", "gpt-image-1"},
		"by the request alone":     {"openrouter", "parallel/decisions-fast"},
		"no prices, but not free":  {"openrouter", "google/lyria-3-pro-preview"},
		"barred by a look-ahead":   {"google", "gemini-2.5-pro-tts-next"},
	} {
		if _, ok := Find(c[0], c[1], at(t, today)); ok {
			t.Errorf("%s: %.40q has a price", why, c[1])
		}
	}
}

func TestVendorOf(t *testing.T) {
	for url, want := range map[string]string{
		"https://api.openai.com/v1":                       "openai",
		"https://API.OpenAI.com.:443":                     "openai",
		"https://generativelanguage.googleapis.com":       "google",
		"https://claude.googleapis.com":                   "anthropic",
		"https://bedrock-runtime.eu-west-1.amazonaws.com": "aws",
		"https://mine.openai.azure.com/openai/v1":         "azure",
		"https://api.moonshot.ai/v1":                      "moonshotai",
		"https://router.huggingface.co/groq/openai/v1":    "huggingface_groq",
		"https://router.huggingface.co/groqy":             "",
		"https://api.openai.com.example.org/v1":           "",
		"https://api.openai.community":                    "",
		"https://api.openai.com@example.org":              "",
		"https://example.org/https://api.openai.com":      "",
		"https://gateway/mine.openai.azure.com":           "",
		"https://api.moonshot.example.org":                "",
		"https://notgoogleapis.com":                       "",
		"http://127.0.0.1:8000/v1":                        "",
		"%":                                               "",
	} {
		if got := VendorOf(url); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestAPeriodMayPassMidnight(t *testing.T) {
	night := table.Period{From: "22:00:00", Until: "02:00:00"}
	for clock, want := range map[string]bool{"21:59": false, "22:00": true, "01:59": true, "02:00": false} {
		if inForce(night, at(t, "2026-01-01 "+clock)) != want {
			t.Errorf("at %s, want %t", clock, want)
		}
	}
}

func TestDateAndContextWindow(t *testing.T) {
	if _, err := time.Parse(time.DateOnly, load().Date); err != nil {
		t.Error(err)
	}
	if got := find(t, "openai", "gpt-4o", today).ContextWindow(); got != 128_000 {
		t.Errorf("got a window of %d", got)
	}
}
