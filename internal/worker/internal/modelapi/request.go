package modelapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"sbx/internal/price"
)

// Request is a call to a model that has been read and found fit to send.
type Request struct {
	Model     string
	Operation string // as gen_ai.operation.name
	Stream    bool
	// Target is the escaped path and the query to send, relative to base_url.
	Target string
	// Worst.Input bounds the input tokens, but for Previous, Recalls and Unbounded.
	// Worst.Output is zero.
	Worst price.Worst
	// Choices multiplies the output cap. It is zero for embeddings.
	Choices int64
	// Cap is the output cap of each choice, or zero if the request states none. If
	// it states several, it is the highest.
	Cap int64
	// LeastCap is the lowest that the cap may be lowered to. It is never above a
	// Cap that is stated.
	LeastCap int64
	// Previous is the id of a stored response whose input and output are input too.
	Previous string
	// Recalls is set if it names reasoning that the provider has stored, which is input too.
	Recalls bool
	// Thread is set if it asks Anthropic to keep its conversation, which is unbounded.
	Thread bool
	// Images counts inline images. Each is in Worst.Input by an allowance.
	Images int
	// Unbounded, if not empty, names the first thing in the request whose cost its
	// size is not known to bound, or that makes the provider fetch something.
	Unbounded string

	// Compatible is for the caller to set, before Body, if the host of an OpenAI
	// API is neither OpenAI's nor Azure's.
	Compatible bool
	// PinService is the same for OpenAI's own host, where a call that names no class
	// of service gets that of the key's project, which may cost more.
	PinService bool

	api        API
	format     format
	body       string
	capPaths   []string // where the request states a cap
	newCapPath string   // where the API's own field for one is
	budget     int64    // for thinking; it has to stay below the cap
	budgetPath string
	wantsUsage bool // the client asked for the usage chunk of a Chat stream
}

// Counts beyond these are absurd. The limits also keep products far from overflow.
const (
	maxCap     = 10_000_000
	maxChoices = 4096
)

// Parse reads a POST. path is relative to the provider's base_url, and still
// escaped. An error is fit to show to the job; it wraps ErrRoute if the route
// cannot be metered.
func (a API) Parse(path string, query url.Values, header http.Header, body []byte) (*Request, error) {
	r := &Request{api: a, Choices: 1, LeastCap: 1}
	if r.route(path, query); r.format == 0 {
		return nil, fmt.Errorf("POST %.200q: %w", path, ErrRoute)
	}
	if encoding := header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, errors.New("the request body must not be compressed")
	}
	if !utf8.Valid(body) || !json.Valid(body) {
		return nil, errors.New("the request body is not JSON in UTF-8")
	}
	r.Operation, r.body = r.format.operation(), strings.TrimSpace(string(body))
	if r.body[0] != '{' {
		return nil, errors.New("the request body must be a JSON object")
	}
	p := &parser{Request: r}
	p.read(value{Result: gjson.Parse(r.body), p: p}.object())
	if p.err != nil {
		return nil, p.err
	}
	r.Worst.Input += int64(len(r.body)) + growth(r.body) + templateTokens
	if r.Cap > 0 {
		r.LeastCap = min(r.LeastCap, r.Cap)
	}
	return r, nil
}

// A parser fills in a Request. It keeps the first error, and its values then read
// as absent, so that the code of each format need not check.
type parser struct {
	*Request
	err         error
	objects     int // read so far
	hasPreamble bool
	largestTool int64 // in tokens
}

func (p *parser) read(o object) {
	switch p.format {
	case chat:
		p.chat(o)
	case completions:
		p.completions(o)
	case responses:
		p.responses(o)
	case embeddings:
		p.embeddings(o)
	case messages:
		p.messages(o)
	case generate:
		p.generate(o)
	case embedContent:
		p.embedContent(o)
	case embedBatch:
		o.get("requests").objects(p.embedContent)
		p.pathModel(o.get("model"))
		o.rest("")
	case converse:
		p.converse(o)
	}
	if p.Operation == "embeddings" {
		p.Choices, p.LeastCap = 0, 0
	} else {
		p.modelTraits()
	}
}

func (p *parser) model(v value) {
	if p.Model = v.text(); !isName(strings.TrimLeft(p.Model, "./"), "._:/@+~=-") || len(p.Model) > maxName {
		v.fail("must be the name of a model")
	}
	if p.api == Gemini {
		p.Model = strings.TrimPrefix(p.Model, "models/")
	}
}

// pathModel checks a model in the body of a route that names one in its path.
func (p *parser) pathModel(v value) {
	if v.given() && strings.TrimPrefix(v.text(), "models/") != p.Model {
		v.fail("differs from the model in the path")
	}
}

// outputCap reads the fields that may hold the cap. The first is the API's own.
func (p *parser) outputCap(fields ...value) {
	p.newCapPath = fields[0].path
	for _, v := range fields {
		if v.given() {
			p.Cap, p.capPaths = max(p.Cap, v.count(maxCap)), append(p.capPaths, v.path)
		}
	}
}

func (p *parser) service(v value) {
	if v.given() && !isName(v.text(), "_-") {
		v.fail("must be the name of a class of service")
	}
	if class := serviceClass(v.text()); class != "" {
		p.Worst.Service = class
	}
}

// serviceClass is empty for each provider's words for the standard class.
func serviceClass(word string) string {
	word = strings.TrimPrefix(strings.ToLower(word), "service_tier_")
	if oneOf(word, "auto default standard standard_only unspecified on_demand") {
		return ""
	}
	return word
}

// caching reads the fields by which any part of a request asks to be cached.
func (p *parser) caching(o object) {
	for _, name := range []string{"cache_control", "prompt_cache_breakpoint", "prompt_cache_options", "cachePoint"} {
		if v := o.get(name); v.given() {
			ttl := v.object().get("ttl")
			p.Worst.CacheWrite = true
			p.Worst.CacheWriteLong = p.Worst.CacheWriteLong || ttl.given() && !oneOf(ttl.text(), "5m 30m")
		}
	}
}

func (p *parser) modality(v value) {
	switch strings.ToLower(v.text()) {
	case "text", "modality_unspecified":
	case "audio":
		p.Worst.AudioOutput = true
	case "image":
		p.Worst.ImageOutput = true
	default:
		v.unboundedAs(v.text())
	}
}
