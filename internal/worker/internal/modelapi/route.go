package modelapi

import (
	"errors"
	"net/url"
	"strings"
)

// ErrRoute is the error of a request to a route that cannot be metered.
var ErrRoute = errors.New("this route cannot be metered")

// A format is the shape of the requests and replies of a route.
type format int

const (
	chat format = iota + 1
	completions
	responses
	embeddings
	messages
	generate
	embedContent
	embedBatch
	converse
)

func (f format) operation() string {
	switch f {
	case completions:
		return "text_completion"
	case embeddings, embedContent, embedBatch:
		return "embeddings"
	case generate:
		return "generate_content"
	}
	return "chat"
}

// route sets what the path and the query say. It leaves the format zero if they
// name no route. The target is built from parts that were checked, never copied.
func (r *Request) route(path string, query url.Values) {
	switch r.api {
	case OpenAI:
		r.routeOpenAI(path, query)
	case Anthropic:
		if path == "/v1/messages" {
			r.format, r.Target = messages, path
			if query.Get("beta") == "true" {
				r.Target += "?beta=true"
			}
		}
	case Gemini:
		r.routeGemini(path, query)
	case Bedrock:
		r.routeBedrock(path)
	}
}

func (r *Request) routeOpenAI(path string, query url.Values) {
	switch path {
	case "/chat/completions":
		r.format = chat
	case "/completions":
		r.format = completions
	case "/responses":
		r.format = responses
	case "/embeddings":
		r.format = embeddings
	}
	r.Target = path
	if version := query.Get("api-version"); isName(version, "-") { // Azure's
		r.Target += "?api-version=" + version
	}
}

func (r *Request) routeGemini(path string, query url.Values) {
	if path == "/v1beta/openai/chat/completions" {
		r.format, r.Target = chat, path
		return
	}
	version, call, _ := strings.Cut(path, "/models/")
	call, _ = url.PathUnescape(call) // empty if it is malformed
	model, method, _ := strings.Cut(call, ":")
	if !oneOf(version, "/v1 /v1beta /v1alpha") || !isName(model, "._-") {
		return
	}
	r.Model, r.Target = model, version+"/models/"+model+":"+method
	switch method {
	case "generateContent":
		r.format = generate
	case "streamGenerateContent":
		r.format, r.Stream = generate, true
		if query.Get("alt") == "sse" {
			r.Target += "?alt=sse"
		}
	case "embedContent":
		r.format = embedContent
	case "batchEmbedContents":
		r.format = embedBatch
	}
}

func (r *Request) routeBedrock(path string) {
	rest, found := strings.CutPrefix(path, "/model/")
	model, method, _ := strings.Cut(rest, "/")
	model, _ = url.PathUnescape(model)
	// Only an ARN has a slash, and only one.
	head, resource, slash := strings.Cut(model, "/")
	if !found || !oneOf(method, "converse converse-stream") || !isName(head, "._:-") ||
		slash && (!strings.HasPrefix(head, "arn:") || !isName(resource, "._:-")) {
		return
	}
	r.format, r.Model, r.Stream = converse, model, method == "converse-stream"
	r.Target = "/model/" + url.QueryEscape(model) + "/" + method // colons too, as AWS's SDKs do
}

const maxName = 256

// isName reports whether s is a short run of letters, digits and marks that does
// not start with a dot.
func isName(s, marks string) bool {
	return s != "" && len(s) <= maxName && s[0] != '.' && !strings.ContainsFunc(s, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune(marks, c)
	})
}
