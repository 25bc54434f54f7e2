// Package provider knows which model providers a worker has, and what their
// models cost.
package provider

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"sbx/internal/input"
)

// Provider is a service that jobs may name in model_providers.
type Provider struct {
	Name, API string
	BaseURL   string // with no user, query, fragment or trailing slash
	// KeyEnv names the worker's variable that holds the key, if one is needed.
	KeyEnv         string
	RequestsPerMin int64 // zero is no cap
	// AllowUnbounded lets jobs use hosted tools, remote files and the like, whose
	// cost cannot be bounded beforehand.
	AllowUnbounded bool

	key       *string    // a pointer, of which fmt shows only the address
	overrides []override // in the order in which they are tried
}

// Key returns the value of KeyEnv, which is fit for a header, or "" if no key is
// needed. Printing or encoding a Provider never shows it.
func (p *Provider) Key() string {
	if p.key == nil {
		return ""
	}
	return *p.key
}

// Load returns the providers of a file, if path is not empty, and the built-in
// ones whose key is in env and whose name the file leaves free.
func Load(path string, env map[string]string) (providers []Provider, err error) {
	if path != "" {
		if providers, err = readFile(path, env); err != nil {
			return nil, err
		}
	}
	for _, b := range builtIns {
		p := Provider{Name: b.api, API: b.api}
		if b.keyEnv(env) == "" || slices.ContainsFunc(providers, p.sameName) {
			continue
		}
		if err := b.complete(&p, env); err != nil {
			return nil, err
		}
		providers = append(providers, p)
	}
	return providers, nil
}

func (p Provider) sameName(other Provider) bool { return p.Name == other.Name }

// setKey takes the key from a variable. Its error quotes neither the name nor
// the value, and reads on from the name.
func (p *Provider) setKey(name string, env map[string]string) error {
	key := strings.TrimSpace(env[name])
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return input.WithHint(errors.New("holds a key that cannot go in an HTTP header"), "copy the key again, on one line and with only ASCII characters")
	}
	p.KeyEnv, p.key = name, &key
	return nil
}

// baseURL checks a URL and trims it. Its error does not quote the text, which may
// hold a password.
func baseURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return "", input.WithHint(errors.New("is not an HTTP URL"), "write one such as http://127.0.0.1:8000/v1")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return "", input.WithHint(errors.New("may have no user, query or fragment"), "give only the scheme, host, port and path; a key goes in a variable of its own")
	}
	return strings.TrimRight(u.String(), "/"), nil
}
