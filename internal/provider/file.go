package provider

import (
	"slices"
	"strings"

	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/lazy"
)

var validName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func readFile(path string, env map[string]string) (providers []Provider, _ error) {
	list, err := input.ReadList("providers file", path, "providers")
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		p, err := read(item, env)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(providers, p.sameName) {
			return nil, item.Errorf("rename one of the two", "%s is given twice", input.Quote(p.Name))
		}
		providers = append(providers, p)
	}
	return providers, nil
}

func read(v *input.Value, env map[string]string) (p Provider, _ error) {
	fields, err := v.Fields("name", "api", "base_url", "key_env", "requests_per_min", "allow_unbounded", "prices")
	if err == nil {
		err = v.Require("name")
	}
	for _, field := range fields {
		if err == nil {
			err = p.set(field, env)
		}
	}
	if err != nil {
		return p, err
	}
	if b, ok := builtInFor(p.Name); ok && (p.API == "" || p.API == b.api) {
		p.API = b.api
		err = v.Wrap(b.complete(&p, env))
		return p, err
	}
	return p, v.Require("api", "base_url")
}

func (p *Provider) set(v *input.Value, env map[string]string) (err error) {
	switch v.Key {
	case "name":
		if p.Name, err = v.Scalar(); err == nil && !validName().MatchString(p.Name) {
			return v.Errorf("use letters, digits and . _ -", "%s is not a name", input.Quote(p.Name))
		}
	case "api":
		p.API, err = v.Str()
		if p.API = strings.ToLower(p.API); err == nil && vendorOfAPI(p.API) == "" {
			return v.Errorf("use openai, anthropic, gemini or bedrock", "%s is unknown", input.Quote(p.API))
		}
	case "base_url":
		if p.BaseURL, err = v.Str(); err == nil {
			p.BaseURL, err = baseURL(p.BaseURL)
			return v.Wrap(err)
		}
	case "key_env": // never quoted: it could be the key itself
		if v.Kind != input.String || !decide.ValidEnvName(v.Text) || strings.TrimSpace(env[v.Text]) == "" {
			return v.Errorf("give the name of a variable that holds the key, or leave key_env out if none is needed", "names no variable that is set")
		}
		return v.Wrap(p.setKey(v.Text, env))
	case "requests_per_min":
		if p.RequestsPerMin, err = v.Int(); err == nil && p.RequestsPerMin < 1 {
			return v.Errorf("leave the key out for no cap", "must be 1 or more")
		}
	case "allow_unbounded":
		p.AllowUnbounded, err = v.Bool()
	case "prices":
		p.overrides, err = readOverrides(v)
	}
	return err
}
