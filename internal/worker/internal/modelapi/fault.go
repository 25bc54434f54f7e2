package modelapi

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// Fault says whether an error is the provider's, and whether it will pass.
type Fault int

// The faults, from the least to the most grave.
const (
	NoFault Fault = iota // no error, or the request's own doing
	Passing              // another try may help
	Lasting              // a bad key, or no credit or quota
)

// Fault judges a reply that is not a 2xx. It goes by structured fields where the
// provider has any, as a message may echo the request.
func (a API) Fault(status int, body []byte) Fault {
	e := errorIn(body)
	fault := max(statusFault(int64(status)), namedFault(e))
	message := messageOf(e)
	switch {
	case a == Gemini:
		for _, reason := range e.Get("details.#.reason").Array() {
			if strings.HasPrefix(reason.Str, "API_KEY_") || oneOf(reason.Str, "BILLING_DISABLED SERVICE_DISABLED CONSUMER_SUSPENDED") {
				return Lasting
			}
		}
	case a == Anthropic && status == http.StatusBadRequest:
		// A complaint about a field starts with the field's name, which the job
		// chooses, and goes on with a colon.
		if !strings.Contains(message, ": ") && startsWith(message, "Your credit balance is too low", "You have reached your specified") {
			return Lasting
		}
	case a == Bedrock && status == http.StatusForbidden:
		if startsWith(message, "Authentication failed", "Invalid API Key format", "Bearer Token has expired",
			"Authorization header is missing", "Missing Authentication Token", "The security token included in the request is") {
			return Lasting
		}
	}
	return fault
}

// errorIn returns the object that describes the error in a body.
func errorIn(body []byte) gjson.Result {
	if !json.Valid(body) {
		return gjson.Result{}
	}
	doc := gjson.ParseBytes(body)
	if doc.IsArray() { // Gemini's streams and its OpenAI-style route
		doc = doc.Get("0")
	}
	if e := doc.Get("error"); e.IsObject() {
		return e
	}
	return doc
}

func messageOf(e gjson.Result) string {
	for _, key := range []string{"message", "Message", "error"} {
		if text := e.Get(key).Str; text != "" {
			return text
		}
	}
	return ""
}

func statusFault(status int64) Fault {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusPaymentRequired:
		return Lasting
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= 500 && status < 600:
		return Passing
	}
	return NoFault
}

// namedFault goes by the code and the type of an error.
func namedFault(e gjson.Result) (fault Fault) {
	for _, name := range []string{e.Get("code").Str, e.Get("type").Str} {
		switch name {
		case "insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "account_deactivated",
			"invalid_api_key", "authentication_error", "billing_error":
			return Lasting
		case "server_error", "server_is_overloaded", "rate_limit_exceeded",
			"api_error", "overloaded_error", "rate_limit_error", "timeout_error":
			fault = Passing
		}
	}
	return fault
}
