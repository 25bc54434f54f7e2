package modelapi

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/sjson"
)

// defaultCompletionsCap is what OpenAI gives a legacy completion that states no cap.
const defaultCompletionsCap = 16

// Body returns what to send, with limit as the output cap of each choice under
// every spelling that the server may prefer. Zero keeps Cap, or the lack of one.
// A Chat stream is made to report its usage. The rest is the job's, byte for byte.
func (r *Request) Body(limit int64) []byte {
	body := r.body
	set := func(path string, v any) {
		var err error
		if body, err = sjson.Set(body, path, v); err != nil {
			panic(err) // Parse has checked the body and every object on the path
		}
	}
	if limit <= 0 {
		limit = r.Cap
	}
	if r.format == completions && r.Cap == 0 && !r.Compatible {
		limit = min(limit, defaultCompletionsCap) // adding a cap must not lengthen the reply
	}
	if limit > 0 && r.Choices > 0 {
		for _, path := range r.allCapPaths() {
			set(path, limit)
		}
		if limit != r.Cap && r.budget >= limit {
			// Thinking keeps its share, so that there is still room for an answer.
			share := r.budget * limit / max(r.Cap, r.budget+1)
			set(r.budgetPath, max(leastBudget, share))
		}
	}
	if r.PinService && r.Worst.Service == "" && (r.format == chat || r.format == responses) {
		set("service_tier", "default")
	}
	if r.Stream && r.optsIntoUsage() {
		set("stream_options.include_usage", true)
	}
	return []byte(body)
}

func (r *Request) optsIntoUsage() bool { return r.format == chat || r.format == completions }

// allCapPaths returns where the request has a cap, and where it needs one.
func (r *Request) allCapPaths() []string {
	paths := slices.Clone(r.capPaths)
	switch {
	case r.format != chat:
		return append(paths, r.newCapPath)
	case r.Compatible && r.api == OpenAI: // Ollama reads no other
		return append(paths, "max_tokens")
	case slices.Contains(paths, "max_tokens"), slices.Contains(paths, r.newCapPath):
		return paths // OpenAI and Gemini refuse the two together
	case r.api == Gemini:
		return append(paths, "max_tokens")
	}
	return append(paths, r.newCapPath)
}

// SmallerCap returns the cap to try next if the provider refused sent, a cap that
// the request did not state, as too large for the model. It is the limit that the
// message names, or else half, and always less than sent. It is zero if the
// refusal is about something else, or no lower cap can help.
func (r *Request) SmallerCap(sent int64, status int, body []byte) int64 {
	if r.Cap != 0 || r.Choices == 0 || sent <= r.LeastCap || status != http.StatusBadRequest && status != http.StatusUnprocessableEntity {
		return 0
	}
	e := errorIn(body)
	message := strings.ToLower(messageOf(e))
	if !says(fold(message+e.Get("param").Str), "maxtokens", "maxcompletiontokens", "maxoutputtokens", "maxnewtokens",
		"maximumtokens", "inthecompletion", "forthecompletion", "intheoutput", "outputtokens") ||
		!says(message, "too large", "too high", "exceed", "maximum", "at most", "less than", "range", ">", "<=") {
		return 0
	}
	next := numberAfter(message, "at most", "limit of", "less than or equal to", "<=", "[1,", "(inclusive) to", " > ")
	if strings.Contains(message, "(exclusive)") {
		next--
	}
	if strings.Contains(message, "context") { // the limit is shared with the input
		window := numberAfter(message, "context length is", "context length of", " > ")
		next = min(sent/2, max(window-r.Worst.Input, window/2))
	}
	if next <= 0 || next >= sent {
		next = sent / 2
	}
	return max(next, r.LeastCap)
}

// numberAfter returns the first number that follows one of phrases, or zero.
func numberAfter(message string, phrases ...string) int64 {
	for _, phrase := range phrases {
		_, rest, _ := strings.Cut(message, phrase)
		rest = strings.ReplaceAll(strings.TrimLeft(rest, " `'"), ",", "")
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return n
		}
	}
	return 0
}
