package modelapi

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// The input bound is one token for each byte of the request, since no tokeniser
// splits a byte, and these allowances for what a provider adds unseen. They round
// up figures from the providers' guides to pricing, tools and vision. None has been
// measured against a provider.
const (
	// A chat template's opening and the start of the reply. The few tokens around
	// each message or prompt are fewer than the bytes of JSON around it.
	templateTokens = 32
	// The instructions that come with any tools or an output schema. Anthropic's are
	// the longest, at about 300 to 800 tokens by model.
	preambleTokens = 1000
	// The definition of a client-side tool that the provider knows by its type.
	// Anthropic's computer is the longest that is published: about 1,250 tokens.
	builtInTokens = 2500
	// The same for a set of such tools. Anthropic's browser has 31 members; this
	// allows each the 300 tokens or so of its bash tool.
	toolsetTokens = 10_000

	// Claude scales an image down to at most 4,784 tokens, and Gemini to 16 tiles of
	// 258.
	scaledImageTokens = 5000
	// gpt-4o-mini counts 2,833 tokens, and 5,667 for each of 8 tiles.
	miniImageTokens = 50_000
	// Of the others, Qwen's take the most, up to 16,384.
	imageTokens = 17_000
)

// preamble allows for the instructions on tools and schemas, once.
func (p *parser) preamble() {
	if !p.hasPreamble {
		p.hasPreamble = true
		p.Worst.Input += preambleTokens
	}
}

// tool allows for a client-side tool that has this many tokens beside its text.
func (p *parser) tool(o object, unseen int64) {
	p.preamble()
	p.Worst.Input += unseen
	p.largestTool = max(p.largestTool, int64(len(o.Raw))+growth(o.Raw)+unseen)
}

// image counts an inline image by its allowance in place of its data.
func (p *parser) image(data value) {
	p.Images++
	p.Worst.Input -= int64(len(data.text()))
	switch model := strings.ToLower(p.Model); {
	case says(model, "claude", "gemini"):
		p.Worst.Input += scaledImageTokens
	case says(model, "4o-mini"):
		p.Worst.Input += miniImageTokens
	default:
		p.Worst.Input += imageTokens
	}
}

func isImage(mediaType string) bool {
	return oneOf(mediaType, "image/png image/jpeg image/jpg image/webp image/gif image/heic image/heif")
}

// modelTraits reads from a model's name what it does without being asked.
func (p *parser) modelTraits() {
	name := strings.ToLower(p.Model)
	// Routers, presets and stored prompts choose a model, tools or text of their own.
	open := strings.HasPrefix(name, "openrouter/") || says(name, "@preset", ":prompt/", "prompt-router/")
	if tuned, ok := strings.CutPrefix(name, "ft:"); ok { // the rest is its owner's words
		name, _, _ = strings.Cut(tuned, ":")
	}
	if _, afterOwner, found := strings.Cut(name, "/"); found {
		name = afterOwner
	}
	for word := range strings.FieldsFuncSeq(name, func(c rune) bool { return c < 'a' || c > 'z' }) {
		switch word {
		case "search", "research", "deepresearch", "online", "sonar", "compound":
			open = true
		case "image":
			p.Worst.ImageOutput = true
		case "tts":
			p.Worst.AudioOutput = true
		}
	}
	if open && p.Unbounded == "" {
		p.Unbounded = "model (" + p.Model + ")"
	}
}

// growth returns the bytes that JSON text gains in NFKC, the form that some
// tokenisers work on. In it the three bytes of U+FDFA become 33.
func growth(text string) (n int64) {
	for i := 0; i < len(text); {
		c, size := utf8.DecodeRuneInString(text[i:])
		if c == '\\' {
			size = 2
			if strings.HasPrefix(text[i:], `\u`) && i+6 <= len(text) {
				// No character that needs a surrogate pair outgrows the pair's 12 bytes.
				code, _ := strconv.ParseUint(text[i+2:i+6], 16, 16)
				c, size = rune(code), 6
			}
		}
		if c >= utf8.RuneSelf {
			var buf [utf8.UTFMax]byte
			if char := utf8.AppendRune(buf[:0], c); len(norm.NFKC.Properties(char).Decomposition()) > size {
				n += int64(max(0, len(norm.NFKC.String(string(c)))-size))
			}
		}
		i += size
	}
	return n
}
