package provider

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"sbx/internal/input"
)

func load(t *testing.T, text string, env map[string]string) ([]Provider, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("p.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("p.yaml", env)
}

func TestAFileAddsToAndReplacesTheBuiltInProviders(t *testing.T) {
	got, err := load(t, `
providers:
  - name: openai
    api: OpenAI
    base_url: http://127.0.0.1:8000/v1
    key_env: LOCAL_KEY
    requests_per_min: 600
    prices:
      my-model: {input_mtok: 1.0, output_mtok: 4.5}
`, map[string]string{"LOCAL_KEY": "a", "OPENAI_API_KEY": "b", "ANTHROPIC_API_KEY": "", "GOOGLE_API_KEY": "c"})
	want := []Provider{
		{Name: "openai", API: "openai", BaseURL: "http://127.0.0.1:8000/v1", KeyEnv: "LOCAL_KEY", RequestsPerMin: 600, Prices: map[string]Price{"my-model": {1, 4.5}}},
		{Name: "gemini", API: "gemini", BaseURL: "https://generativelanguage.googleapis.com", KeyEnv: "GOOGLE_API_KEY"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestBadFiles(t *testing.T) {
	const good = "name: a, api: openai, base_url: 'http://localhost'"
	for entries, want := range map[string]string{
		"{name: a, api: openai}":                                            "base_url: is required",
		"{name: a b, api: openai, base_url: 'http://localhost'}":            `name: "a b" is not a name`,
		"{name: a, api: ollama, base_url: 'http://localhost'}":              `api: "ollama" is unknown`,
		"{name: a, api: openai, base_url: 'localhost:8000'}":                "base_url: is not an HTTP URL",
		"{" + good + ", key_env: sk-secret}":                                "key_env: names no variable that is set",
		"{" + good + ", requests_per_min: 0}":                               "requests_per_min: must be 1 or more",
		"{" + good + ", prices: {m: {input_mtok: 1}}}":                      "output_mtok: is required",
		"{" + good + ", prices: {m: {input_mtok: -1, output_mtok: 1}}}":     "input_mtok: must be from 0 to 1000000",
		"{" + good + ", prices: {m: {input_mtok: 1, output_mtok: .inf}}}":   "output_mtok: must be",
		"{" + good + ", prices: {m: {input_mtok: .nan, output_mtok: 0.5}}}": "input_mtok: must be",
		"{" + good + "}, {" + good + "}":                                    `"a" is given twice`,
	} {
		_, err := load(t, "providers: ["+entries+"]", nil)
		if err == nil || !strings.HasPrefix(err.Error(), "p.yaml, line 1: ") || !strings.Contains(err.Error(), want) || input.HintOf(err) == "" || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q with a place and a hint", entries, err, want)
		}
	}
}
