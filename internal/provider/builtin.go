package provider

import (
	"cmp"
	"fmt"
	"strings"

	"sbx/internal/input"
)

// builtIn is the provider that is named for its API, as the API's SDKs find it.
type builtIn struct {
	api, home, urlEnv string
	keyEnvs           []string // the first that is set wins
}

var builtIns = []builtIn{
	{"openai", "https://api.openai.com/v1", "OPENAI_BASE_URL", []string{"OPENAI_API_KEY"}},
	{"anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", []string{"ANTHROPIC_API_KEY"}},
	{"gemini", "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", []string{"GOOGLE_API_KEY", "GEMINI_API_KEY"}},
}

// Home returns the base URL of an API at its maker, whatever the environment
// says. Bedrock has none.
func Home(api string) string {
	b, _ := builtInFor(api)
	return b.home
}

func builtInFor(api string) (builtIn, bool) {
	for _, b := range builtIns {
		if b.api == api {
			return b, true
		}
	}
	return builtIn{}, false
}

// keyEnv returns the variable that holds the key, or "" if none is set.
func (b builtIn) keyEnv(env map[string]string) string {
	for _, name := range b.keyEnvs {
		if strings.TrimSpace(env[name]) != "" {
			return name
		}
	}
	return ""
}

// complete gives p the base URL and the key that it lacks. The usual key goes only
// where an SDK would send it, so a p with another base URL stays without.
func (b builtIn) complete(p *Provider, env map[string]string) error {
	usual, err := baseURL(cmp.Or(strings.TrimSpace(env[b.urlEnv]), b.home))
	if p.BaseURL == "" && err != nil {
		return fmt.Errorf("%s %w", b.urlEnv, err)
	}
	if p.BaseURL = cmp.Or(p.BaseURL, usual); p.KeyEnv != "" || p.BaseURL != usual {
		return nil
	}
	name := b.keyEnv(env)
	if name == "" {
		return input.WithHint(fmt.Errorf("%s is not set", strings.Join(b.keyEnvs, " or ")), "set it, name another variable in key_env, or give the provider another name if it needs no key")
	}
	if err := p.setKey(name, env); err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	return nil
}
