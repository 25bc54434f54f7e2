package modelapi

import (
	"reflect"
	"strings"
	"testing"

	"sbx/internal/price"
)

type route struct {
	api  API
	path string
}

var (
	chatRoute        = route{OpenAI, "/chat/completions"}
	completionsRoute = route{OpenAI, "/completions"}
	responsesRoute   = route{OpenAI, "/responses"}
	embeddingsRoute  = route{OpenAI, "/embeddings"}
	messagesRoute    = route{Anthropic, "/v1/messages"}
	geminiRoute      = route{Gemini, "/v1beta/models/gemini-x:generateContent"}
	geminiBatchRoute = route{Gemini, "/v1beta/models/gemini-x:batchEmbedContents"}
	geminiChatRoute  = route{Gemini, "/v1beta/openai/chat/completions"}
	bedrockRoute     = route{Bedrock, "/model/m/converse"}
)

// request returns an object of these members, with a model if it needs one.
func (r route) request(members string) string {
	if !strings.Contains(r.path, "/model") && !strings.HasPrefix(members, `"model"`) {
		members = strings.TrimSuffix(`"model":"m",`+members, ",")
	}
	return "{" + members + "}"
}

func (r route) parse(t *testing.T, members string) *Request {
	t.Helper()
	req, err := r.api.Parse(r.path, nil, nil, []byte(r.request(members)))
	if err != nil {
		t.Fatalf("%s: %v", members, err)
	}
	return req
}

func own(u price.Usage) []Part { return []Part{{Usage: u}} }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
