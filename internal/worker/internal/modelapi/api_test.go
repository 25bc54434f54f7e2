package modelapi

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tidwall/gjson"
)

func TestOnlyTheRealKeyGoesUpstream(t *testing.T) {
	for _, c := range []struct {
		route
		version, key string
		want         http.Header
	}{
		{chatRoute, "", "k", http.Header{"Authorization": {"Bearer k"}}},
		{chatRoute, "", "", http.Header{}},
		{messagesRoute, "2023-06-01", "k", http.Header{"X-Api-Key": {"k"}, "Anthropic-Version": {"2023-06-01"}, "Anthropic-Beta": {"a,b"}}},
		{messagesRoute, "2026-10-21", "k", http.Header{"Authorization": {"Bearer k"}, "Anthropic-Version": {"2026-10-21"}, "Anthropic-Beta": {"a,b"}}},
		{geminiRoute, "", "k", http.Header{"X-Goog-Api-Key": {"k"}}},
		{geminiChatRoute, "", "k", http.Header{"Authorization": {"Bearer k"}}},
		{bedrockRoute, "", "k", http.Header{"Authorization": {"Bearer k"}}},
	} {
		from := http.Header{"Anthropic-Version": {c.version}, "Anthropic-Beta": {"a", "b"}, "Content-Type": {"application/json; charset=utf-7"}}
		for _, name := range []string{
			"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Cookie", "Openai-Organization", "Openai-Project", "Anthropic-Workspace-Id",
			"X-Goog-User-Project", "X-Goog-Fieldmask", "X-Http-Method-Override", "Accept-Encoding", "Connection", "Upgrade",
		} {
			from.Set(name, "job")
		}
		h := c.api.PassHeaders(from)
		c.parse(t, ``).Authorize(h, c.key)
		c.want.Set("Content-Type", "application/json")
		equal(t, c.path, h, c.want)
	}
}

func TestBedrockRegion(t *testing.T) {
	for endpoint, want := range map[string]string{
		"https://bedrock-runtime.eu-west-3.amazonaws.com":             "eu-west-3",
		"https://vpce-1.bedrock-runtime.us-west-2.vpce.amazonaws.com": "us-west-2",
		"http://127.0.0.1:8000":                                       "us-east-1",
	} {
		equal(t, endpoint, Bedrock.Env("http://proxy", "x", endpoint)["AWS_REGION"], want)
	}
}

func TestWriteError(t *testing.T) {
	for api, fields := range map[API]map[string]string{
		OpenAI:    {"error.message": `no "money"`, "error.code": "spent"},
		Anthropic: {"error.message": `no "money"`, "type": "error", "error.type": "billing_error"},
		Gemini:    {"error.message": `no "money"`, "error.code": "402"},
		Bedrock:   {"message": `no "money"`},
	} {
		w := httptest.NewRecorder()
		api.WriteError(w, 402, "spent", `no "money"`)
		equal(t, "status", w.Code, 402)
		for path, want := range fields {
			equal(t, string(api)+" "+path, gjson.Get(w.Body.String(), path).String(), want)
		}
	}
	for status, want := range map[int]string{402: "false", 408: "false", 429: "", 502: ""} {
		w := httptest.NewRecorder()
		OpenAI.WriteError(w, status, "", "")
		equal(t, http.StatusText(status), w.Header().Get("X-Should-Retry"), want)
	}
}

func TestFault(t *testing.T) {
	const badKey = `{"error":{"code":400,"details":[{"x":1},{"reason":"API_KEY_INVALID"}]}}`
	for _, c := range []struct {
		api    API
		status int
		body   string
		want   Fault
	}{
		{OpenAI, 401, ``, Lasting},
		{OpenAI, 402, ``, Lasting},
		{OpenAI, 408, ``, Passing},
		{OpenAI, 502, `<html>`, Passing},
		{OpenAI, 403, `{"error":{"code":"model_not_found"}}`, NoFault},
		{OpenAI, 429, `{"error":{"code":"insufficient_quota"}}`, Lasting},
		{OpenAI, 429, `{"error":{"message":"insufficient_quota"}}`, Passing},
		{OpenAI, 400, `{"error":{"param":"insufficient_quota"}}`, NoFault},
		{Anthropic, 529, ``, Passing},
		{Anthropic, 400, `{"error":{"message":"Your credit balance is too low to go on."}}`, Lasting},
		{Anthropic, 400, `{"error":{"message":"Your credit balance is too low: Extra inputs are not permitted"}}`, NoFault},
		{Gemini, 400, badKey, Lasting},
		{Gemini, 400, "[" + badKey + "]", Lasting},
		{Gemini, 400, `{"error":{"message":"Unknown name API_KEY_INVALID"}}`, NoFault},
		{Bedrock, 403, `{"Message":"Authentication failed: check the key."}`, Lasting},
		{Bedrock, 403, `{"message":"No access to the model Authentication failed"}`, NoFault},
	} {
		equal(t, c.body, c.api.Fault(c.status, []byte(c.body)), c.want)
	}
}
