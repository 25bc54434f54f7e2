// Package provider knows which model providers a worker has.
package provider

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/input"
)

// Provider is a service that jobs may name in model_providers.
type Provider struct {
	Name, API, BaseURL string
	// KeyEnv names the worker's variable that holds the key, if one is needed.
	KeyEnv         string
	RequestsPerMin int64 // zero is no cap
	Prices         map[string]Price
}

// Price is in dollars for a million tokens.
type Price struct{ Input, Output float64 }

const highestPrice = 1_000_000

var (
	apis    = []string{"openai", "anthropic", "gemini", "bedrock"}
	builtIn = []Provider{
		{Name: "openai", API: "openai", BaseURL: "https://api.openai.com/v1", KeyEnv: "OPENAI_API_KEY"},
		{Name: "anthropic", API: "anthropic", BaseURL: "https://api.anthropic.com", KeyEnv: "ANTHROPIC_API_KEY"},
		{Name: "gemini", API: "gemini", BaseURL: "https://generativelanguage.googleapis.com", KeyEnv: "GEMINI_API_KEY"},
		{Name: "gemini", API: "gemini", BaseURL: "https://generativelanguage.googleapis.com", KeyEnv: "GOOGLE_API_KEY"},
	}
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
)

// Load returns the providers of a file, if path is not empty, and the built-in
// ones whose key is in env and whose name the file leaves free.
func Load(path string, env map[string]string) (providers []Provider, err error) {
	if path != "" {
		if providers, err = readFile(path, env); err != nil {
			return nil, err
		}
	}
	for _, p := range builtIn {
		if env[p.KeyEnv] != "" && !slices.ContainsFunc(providers, p.sameName) {
			providers = append(providers, p)
		}
	}
	return providers, nil
}

func (p Provider) sameName(other Provider) bool { return p.Name == other.Name }

func readFile(path string, env map[string]string) (providers []Provider, _ error) {
	const what = "providers file"
	f, err := input.Open(what, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	root, err := input.Parse(what, path, f)
	if err != nil {
		return nil, err
	}
	if _, err := root.Fields("providers"); err != nil {
		return nil, err
	}
	if err := root.Require("providers"); err != nil {
		return nil, err
	}
	items, err := root.Get("providers").Elements()
	for _, item := range items {
		p, err := read(item, env)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(providers, p.sameName) {
			return nil, item.Errorf("rename one of the two", "%s is given twice", input.Quote(p.Name))
		}
		providers = append(providers, p)
	}
	return providers, err
}

func read(v *input.Value, env map[string]string) (p Provider, _ error) {
	fields, err := v.Fields("name", "api", "base_url", "key_env", "requests_per_min", "prices")
	if err == nil {
		err = v.Require("name", "api", "base_url")
	}
	for _, field := range fields {
		if err == nil {
			err = p.set(field, env)
		}
	}
	return p, err
}

func (p *Provider) set(v *input.Value, env map[string]string) (err error) {
	switch v.Key {
	case "name":
		if p.Name, err = v.Scalar(); err == nil && !validName.MatchString(p.Name) {
			return v.Errorf("use letters, digits and . _ -", "%s is not a name", input.Quote(p.Name))
		}
	case "api":
		p.API, err = v.Str()
		if p.API = strings.ToLower(p.API); err == nil && !slices.Contains(apis, p.API) {
			return v.Errorf("use openai, anthropic, gemini or bedrock", "%s is unknown", input.Quote(p.API))
		}
	case "base_url":
		p.BaseURL, err = v.Str()
		if u, bad := url.Parse(p.BaseURL); err == nil && (bad != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
			return v.Errorf("write one such as http://127.0.0.1:8000/v1", "is not an HTTP URL")
		}
	case "key_env": // never quoted: it could be the key itself
		if p.KeyEnv, err = v.Str(); err == nil && (!capability.ValidEnvName(p.KeyEnv) || env[p.KeyEnv] == "") {
			return v.Errorf("give the name of a variable that holds the key, or leave key_env out if none is needed", "names no variable that is set")
		}
	case "requests_per_min":
		if p.RequestsPerMin, err = v.Int(); err == nil && p.RequestsPerMin < 1 {
			return v.Errorf("leave the key out for no cap", "must be 1 or more")
		}
	case "prices":
		p.Prices, err = readPrices(v)
	}
	return err
}

func readPrices(v *input.Value) (map[string]Price, error) {
	models, err := v.Entries()
	prices := map[string]Price{}
	for _, model := range models {
		keys := []string{"input_mtok", "output_mtok"}
		if _, err := model.Fields(keys...); err != nil {
			return nil, err
		}
		if err := model.Require(keys...); err != nil {
			return nil, err
		}
		var amounts [2]float64
		for i, key := range keys {
			if amounts[i], err = model.Get(key).Float(); err != nil {
				return nil, err
			} else if amounts[i] < 0 || amounts[i] > highestPrice {
				return nil, model.Get(key).Errorf("give dollars for a million tokens", "must be from 0 to %d", highestPrice)
			}
		}
		prices[model.Key] = Price{amounts[0], amounts[1]}
	}
	return prices, err
}
