package provider

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"sbx/internal/input"
)

type env = map[string]string

func load(t *testing.T, text string, env env) ([]Provider, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("p.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("p.yaml", env)
}

func TestWhichKeyGoesWhere(t *testing.T) {
	for name, c := range map[string]struct {
		entries string
		env     env
		want    []string
	}{
		"a file adds to and replaces the built-in providers": {
			"{name: openai, api: OpenAI, base_url: 'HTTP://127.0.0.1:8000/v1/', key_env: LOCAL_KEY, requests_per_min: 600, allow_unbounded: yes}",
			env{"LOCAL_KEY": " a\r\n", "OPENAI_API_KEY": "b", "ANTHROPIC_API_KEY": " ", "GEMINI_API_KEY": "c"},
			[]string{"openai openai http://127.0.0.1:8000/v1 LOCAL_KEY=a 600 true", "gemini gemini https://generativelanguage.googleapis.com GEMINI_API_KEY=c 0 false"},
		},
		"the variables of the SDKs are honoured": {
			"",
			env{
				"OPENAI_API_KEY": "a", "OPENAI_BASE_URL": "https://a.test/v1/", "ANTHROPIC_API_KEY": "b", "ANTHROPIC_BASE_URL": "https://b.test",
				"GOOGLE_API_KEY": "c", "GEMINI_API_KEY": "d", "GOOGLE_GEMINI_BASE_URL": "https://c.test",
			},
			[]string{"openai openai https://a.test/v1 OPENAI_API_KEY=a 0 false", "anthropic anthropic https://b.test ANTHROPIC_API_KEY=b 0 false", "gemini gemini https://c.test GOOGLE_API_KEY=c 0 false"},
		},
		"a built-in name needs nothing else": {
			"{name: anthropic, requests_per_min: 5}, {name: openai, key_env: OTHER}",
			env{"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": "https://a.test", "OPENAI_API_KEY": "b", "OTHER": "c"},
			[]string{"anthropic anthropic https://a.test ANTHROPIC_API_KEY=a 5 false", "openai openai https://api.openai.com/v1 OTHER=c 0 false"},
		},
		"the usual key goes only to the usual URL": {
			"{name: openai, base_url: 'https://a.test'}, {name: anthropic, base_url: 'https://api.anthropic.com/'}",
			env{"OPENAI_API_KEY": "a", "ANTHROPIC_API_KEY": "b"},
			[]string{"openai openai https://a.test = 0 false", "anthropic anthropic https://api.anthropic.com ANTHROPIC_API_KEY=b 0 false"},
		},
		"a bad URL that is not used does no harm": {"", env{"OPENAI_BASE_URL": "?"}, nil},
	} {
		providers, err := load(t, "providers: ["+c.entries+"]", c.env)
		var got []string
		for _, p := range providers {
			got = append(got, fmt.Sprintf("%s %s %s %s=%s %d %t", p.Name, p.API, p.BaseURL, p.KeyEnv, p.Key(), p.RequestsPerMin, p.AllowUnbounded))
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q, %v\nwant %q", name, got, err, c.want)
		}
	}
}

func TestHome(t *testing.T) {
	if got := Home("openai") + "|" + Home("bedrock"); got != "https://api.openai.com/v1|" {
		t.Error(got)
	}
}

func TestPrintingAProviderHidesItsKey(t *testing.T) {
	providers, err := Load("", env{"OPENAI_API_KEY": "secret"})
	if err != nil || providers[0].Key() != "secret" {
		t.Fatal(providers, err)
	}
	var out bytes.Buffer
	for _, v := range []any{providers, providers[0], &providers[0], struct{ p Provider }{providers[0]}} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q\n", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "p", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "p", v)
		if err := json.NewEncoder(&out).Encode(v); err != nil {
			t.Error(err)
		}
	}
	if strings.Contains(out.String(), "secret") {
		t.Error(out.String())
	}
}

func TestBadVariables(t *testing.T) {
	for want, env := range map[string]env{
		"OPENAI_API_KEY holds a key that cannot go":    {"OPENAI_API_KEY": "secret\nmore"},
		"GEMINI_API_KEY holds a key that cannot go":    {"GEMINI_API_KEY": "\u200bsecret"},
		"OPENAI_BASE_URL is not an HTTP URL":           {"OPENAI_API_KEY": "a", "OPENAI_BASE_URL": "secret.test/v1"},
		"ANTHROPIC_BASE_URL may have no user, query o": {"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": "https://me:secret@a.test"},
	} {
		if _, err := Load("", env); err == nil || !strings.HasPrefix(err.Error(), want) || input.HintOf(err) == "" || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q with a hint", err, want)
		}
	}
}

func TestBadFiles(t *testing.T) {
	const good = "name: a, api: openai, base_url: 'http://localhost'"
	prices := func(text string) string { return "{" + good + ", prices: {" + text + "}}" }
	tiers := func(text string) string {
		return prices("m: {output_mtok: 1, input_mtok: {base: 1, tiers: [" + text + "]}}")
	}
	for _, c := range [][2]string{
		{"{name: a, api: openai}", "base_url: is required"},
		{"{name: openai, api: gemini}", "base_url: is required"},
		{"{name: openai}", "providers.0: OPENAI_API_KEY is not set"},
		{"{name: a b, api: openai, base_url: 'http://localhost'}", `name: "a b" is not a name`},
		{"{name: a, api: ollama, base_url: 'http://localhost'}", `api: "ollama" is unknown`},
		{"{name: a, api: openai, base_url: 'localhost:8000'}", "base_url: is not an HTTP URL"},
		{"{name: a, api: openai, base_url: 'http://:8000'}", "base_url: is not an HTTP URL"},
		{"{name: a, api: openai, base_url: 'http://secret@localhost'}", "base_url: may have no user"},
		{"{name: a, api: openai, base_url: 'http://localhost?key=secret'}", "base_url: may have no user"},
		{"{name: a, api: openai, base_url: 'http://localhost#'}", "base_url: may have no user"},
		{"{" + good + ", key_env: sk-secret}", "key_env: names no variable that is set"},
		{"{" + good + ", key_env: BROKEN}", "key_env: holds a key that cannot go in an HTTP header"},
		{"{" + good + ", requests_per_min: 0}", "requests_per_min: must be 1 or more"},
		{"{" + good + ", allow_unbounded: maybe}", "allow_unbounded: must be true or false"},
		{"{" + good + "}, {" + good + "}", `"a" is given twice`},
		{prices("m: {input_mtok: 1}"), "output_mtok: is required"},
		{prices("m: {input_mtok: -1, output_mtok: 1}"), "input_mtok: must be from 0 to 1000000"},
		{prices("m: {input_mtok: 1, output_mtok: .inf}"), "output_mtok: must be"},
		{prices("m: {input_mtok: .nan, output_mtok: 0.5}"), "input_mtok: must be"},
		{prices("m: {input_mtok: 1, output_mtok: 1, cache_read_mtok: }"), "cache_read_mtok: must be a number"},
		{prices("m: {input_mtok: 1, output_mtok: 1, cache_reads_mtok: 1}"), "the nearest known key is cache_read_mtok"},
		{prices("m: {input_mtok: 1, output_mtok: 1}, M: {input_mtok: 2, output_mtok: 2}"), "prices.M: is given twice"},
		{prices("'': {input_mtok: 1, output_mtok: 1}"), "is not a name"},
		{prices("m: {input_mtok: {base: 1}, output_mtok: 1}"), "input_mtok.tiers: is required"},
		{tiers("{start: 5}"), "tiers.0.price: is required"},
		{tiers("{start: 5, price: -2}"), "tiers.0.price: must be from 0"},
		{tiers("{start: 9, price: 2}, {start: 5, price: 3}"), "tiers.1.start: must be above 9"},
	} {
		entries, want := c[0], c[1]
		_, err := load(t, "providers: ["+entries+"]", env{"BROKEN": "a\x00secret"})
		if err == nil || !strings.HasPrefix(err.Error(), "p.yaml, line 1: ") || !strings.Contains(err.Error(), want) || input.HintOf(err) == "" || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q with a place and a hint", entries, err, want)
		}
	}
}
