// Package modelapi knows the wire formats of model providers: what a request can
// cost at worst, how to cap its output, and what a reply says that it used. It
// opens no connection and keeps no budget.
//
// Requests come from hostile jobs. One that a provider could read in another way
// than this package does is refused, and whatever is not known to be bounded by
// the size of the request is reported as unbounded.
package modelapi

import (
	"net/http"
	"net/url"
	"strings"
)

// API is a family of routes and formats.
type API string

// The APIs, by their names in a providers file.
const (
	OpenAI    API = "openai" // and the servers that are compatible with it
	Anthropic API = "anthropic"
	Gemini    API = "gemini"
	Bedrock   API = "bedrock"
)

// bearerVersion is the first version of Anthropic's API whose SDKs send the key
// as a bearer token. Versions are dates, and sort as text.
const bearerVersion = "2026-10-21"

// Authorize makes key the only credential in h. An empty key leaves none. For
// Anthropic it goes by the anthropic-version in h.
func (r *Request) Authorize(h http.Header, key string) {
	for _, name := range []string{"Authorization", "Api-Key", "X-Api-Key", "X-Goog-Api-Key"} {
		h.Del(name)
	}
	switch {
	case key == "":
	case r.api == Gemini && r.format != chat: // its OpenAI-style route takes a bearer token
		h.Set("X-Goog-Api-Key", key)
	case r.api == Anthropic && h.Get("Anthropic-Version") < bearerVersion:
		h.Set("X-Api-Key", key)
	default:
		h.Set("Authorization", "Bearer "+key)
	}
}

// Env returns the variables that point this API's SDKs at baseURL, which stands
// for the provider's base_url. upstreamURL only gives Bedrock's region.
func (a API) Env(baseURL, placeholder, upstreamURL string) map[string]string {
	switch a {
	case OpenAI: // LangChain and LiteLLM read OPENAI_API_BASE
		return map[string]string{"OPENAI_API_KEY": placeholder, "OPENAI_BASE_URL": baseURL, "OPENAI_API_BASE": baseURL}
	case Anthropic:
		return map[string]string{"ANTHROPIC_API_KEY": placeholder, "ANTHROPIC_BASE_URL": baseURL}
	case Gemini:
		return map[string]string{"GEMINI_API_KEY": placeholder, "GOOGLE_API_KEY": placeholder, "GOOGLE_GEMINI_BASE_URL": baseURL}
	case Bedrock:
		region := awsRegion(upstreamURL)
		return map[string]string{
			"AWS_BEARER_TOKEN_BEDROCK": placeholder, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": baseURL,
			"AWS_REGION": region, "AWS_DEFAULT_REGION": region,
		}
	}
	return nil
}

func awsRegion(endpoint string) string {
	if u, err := url.Parse(endpoint); err == nil {
		labels := strings.Split(u.Hostname(), ".")
		for i := 0; i+2 < len(labels); i++ {
			if strings.HasPrefix(labels[i], "bedrock-runtime") && strings.Count(labels[i+1], "-") >= 2 {
				return labels[i+1]
			}
		}
	}
	return "us-east-1"
}

// PassHeaders returns the headers to send upstream for a job's request. The
// content type is always plain JSON, since that is how Parse read the body.
func (a API) PassHeaders(from http.Header) http.Header {
	names := []string{"Accept", "User-Agent"}
	switch a {
	case OpenAI:
		names = append(names, "Openai-Beta")
	case Anthropic:
		names = append(names, "Anthropic-Version", "Anthropic-Beta")
	case Gemini:
		names = append(names, "X-Goog-Api-Client")
	}
	h := http.Header{"Content-Type": {"application/json"}}
	for _, name := range names {
		if values := from.Values(name); len(values) > 0 {
			h.Set(name, strings.Join(values, ","))
		}
	}
	return h
}
