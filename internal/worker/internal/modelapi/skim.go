package modelapi

const (
	maxSkimmed = 4 << 20 // room for maxChoices choices
	maxString  = 512     // longer ones are not ids, names or reasons
)

// A skimmer copies a JSON document of any size without its bulk. Long strings
// become empty, and objects and arrays become null unless a meter looks into them.
// What is left is where it was, so a model's text stays inside its string.
type skimmer struct {
	out      []byte
	depth    int
	dropping int // the depth of the object or array that is being left out, if any

	inString, escaped bool
	stringAt          int  // where in out the last string's text starts
	long              bool // that string is being left out
}

func (s *skimmer) add(c byte) {
	if s.inString {
		s.addToString(c)
		return
	}
	switch c {
	case ' ', '\t', '\r', '\n':
	case '"':
		s.keep(c)
		s.inString, s.long, s.stringAt = true, false, len(s.out)
	case '{', '[':
		s.depth++
		// After a colon, the last string is the key.
		if n := len(s.out); s.dropping == 0 && n >= s.stringAt+2 && s.out[n-1] == ':' && !metered(s.out[s.stringAt:n-2]) {
			s.keep('n', 'u', 'l', 'l')
			s.dropping = s.depth
		}
		s.keep(c)
	case '}', ']':
		s.keep(c)
		if s.depth == s.dropping {
			s.dropping = 0
		}
		s.depth--
	default:
		s.keep(c)
	}
}

func (s *skimmer) addToString(c byte) {
	s.inString = s.escaped || c != '"'
	s.escaped = !s.escaped && c == '\\'
	if s.inString && len(s.out)-s.stringAt >= maxString {
		s.out, s.long = s.out[:s.stringAt], true
	}
	if !s.inString || !s.long {
		s.keep(c)
	}
}

func (s *skimmer) keep(p ...byte) {
	if s.dropping == 0 && len(s.out) < maxSkimmed {
		s.out = append(s.out, p...)
	}
}

// take returns the document, and starts another. One that was too large is cut
// short, and so is not valid JSON. It holds until the next add.
func (s *skimmer) take() []byte {
	doc := s.out
	*s = skimmer{out: doc[:0]}
	return doc
}

// metered reports whether a meter looks into the object or array under key.
func metered(key []byte) bool {
	switch string(key) {
	case "usage", "error", "choices", "prompt_tokens_details", "completion_tokens_details",
		"response", "output", "incomplete_details", "tool_usage", "web_search",
		"input_tokens_details", "output_tokens_details", "cache_write_tokens_details",
		"message", "delta", "iterations", "cache_creation", "server_tool_use",
		"usageMetadata", "candidates", "promptFeedback", "groundingMetadata", "webSearchQueries",
		"promptTokensDetails", "candidatesTokensDetails",
		"cacheDetails", "serviceTier":
		return true
	}
	return false
}
