package modelapi

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"sbx/internal/price"
)

func TestRoutes(t *testing.T) {
	const arn = "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fus.m-v1%3A0/converse"
	for _, c := range []struct {
		api          API
		target, want string // the target, model and operation; empty if it is refused
	}{
		{OpenAI, "/chat/completions?key=k&api-version=2024-10-21", "/chat/completions?api-version=2024-10-21 m chat"},
		{OpenAI, "/completions?api-version=1%26key=k", "/completions m text_completion"},
		{OpenAI, "/responses", "/responses m chat"},
		{OpenAI, "/embeddings", "/embeddings m embeddings"},
		{Anthropic, "/v1/messages?beta=true&x=1", "/v1/messages?beta=true m chat"},
		{Gemini, "/v1beta/models/m:generateContent?key=k&fields=candidates&generationConfig.candidateCount=8", "/v1beta/models/m:generateContent m generate_content"},
		{Gemini, "/v1/models/m%3AstreamGenerateContent?alt=sse", "/v1/models/m:streamGenerateContent?alt=sse m generate_content stream"},
		{Gemini, "/v1beta/models/m:streamGenerateContent?alt=proto", "/v1beta/models/m:streamGenerateContent m generate_content stream"},
		{Gemini, "/v1beta/models/m:embedContent", "/v1beta/models/m:embedContent m embeddings"},
		{Gemini, "/v1beta/openai/chat/completions", "/v1beta/openai/chat/completions m chat"},
		{Bedrock, "/model/us.m-v1:0/converse-stream", "/model/us.m-v1%3A0/converse-stream us.m-v1:0 chat stream"},
		{Bedrock, arn, arn + " arn:aws:bedrock:us-east-1:1:inference-profile/us.m-v1:0 chat"},

		{OpenAI, "/models", ""},
		{OpenAI, "/responses/compact", ""},
		{OpenAI, "/chat/completions/../../batches", ""},
		{OpenAI, "/v1/messages", ""},
		{Anthropic, "/v1/messages/count_tokens", ""},
		{Anthropic, "/v1/messages/batches", ""},
		{Gemini, "/v1beta/models/m:batchGenerateContent", ""},
		{Gemini, "/v1beta/models/..%2Ffiles:generateContent", ""},
		{Gemini, "/v1beta/models/m:predict%3F:generateContent", ""},
		{Gemini, "/v1beta/models/m%252F:generateContent", ""},
		{Gemini, "/upload/../v1beta/models/m:generateContent", ""},
		{Bedrock, "/model/m/invoke", ""},
		{Bedrock, "/model/%2E%2E/converse", ""},
		{Bedrock, "/model/m%2Finvoke/converse", ""},
		{Bedrock, "/model/arn:a%2F../converse", ""},
		{Bedrock, "/model//converse", ""},
		{"other", "/chat/completions", ""},
	} {
		path, rawQuery, _ := strings.Cut(c.target, "?")
		query, _ := url.ParseQuery(rawQuery)
		r, err := c.api.Parse(path, query, nil, []byte(`{"model":"m"}`))
		if c.want == "" || err != nil {
			equal(t, c.target+" is refused as a route", errors.Is(err, ErrRoute), true)
			equal(t, c.target, "", c.want)
			continue
		}
		got := r.Target + " " + r.Model + " " + r.Operation
		if r.Stream {
			got += " stream"
		}
		equal(t, c.target, got, c.want)
	}
}

func TestAmbiguousRequestsAreRefused(t *testing.T) {
	for _, c := range []struct {
		route
		members, want string
	}{
		{chatRoute, `"max_tokens":1,"max_tokens":9`, "twice"},
		{chatRoute, `"max_tokens":1,"max\u005ftokens":9`, "twice"},
		{chatRoute, `"model":"cheap","Model":"dear"`, "twice"},
		{chatRoute, `"MAX_TOKENS":9`, `write it as "max_tokens"`},
		{chatRoute, `"maxTokens":9`, `write it as "max_tokens"`},
		{chatRoute, "\"max_to\u212aen\u017f\":9", `write it as "max_tokens"`},
		{chatRoute, `"n\u0000":9`, `write it as "n"`},
		{chatRoute, `"stream":true,"stream_options":{"Include_Usage":false}`, "stream_options has the key"},
		{chatRoute, `"stream_options":[]`, "stream_options must be an object"},
		{chatRoute, `"stream":"true"`, "stream must be true or false"},
		{chatRoute, `"tools":[{"type":"function","type":"web_search"}]`, "tools.0 has the key"},
		{chatRoute, `"messages":[[{"content":"x"}]]`, "messages.0 must be an object"},
		{chatRoute, `"max_tokens":-1`, "whole number"},
		{chatRoute, `"max_tokens":0`, "whole number"},
		{chatRoute, `"n_predict":1.5`, "whole number"},
		{chatRoute, `"max_tokens":1e3`, "whole number"},
		{chatRoute, `"max_tokens":4294967297`, "whole number"},
		{chatRoute, `"n":"8"`, "n must be a whole number"},
		{chatRoute, `"n":true`, "n must be a whole number"},
		{chatRoute, `"n":100000`, "n must be a whole number"},
		{chatRoute, `"model":null`, "model must be"},
		{chatRoute, `"model":"a\nb"`, "model must be"},
		{chatRoute, `"x":NaN`, "not JSON"},
		{chatRoute, "\"x\":\"\xff\"", "not JSON"},
		{chatRoute, `"x":1}{"n":8`, "not JSON"},
		{chatRoute, `"messages":[` + strings.Repeat("{},", maxObjects) + `{}]`, "one part too many"},
		{completionsRoute, `"n":4096,"prompt":["a","b"]`, "more than 4096"},
		{responsesRoute, `"background":true`, "background cannot be metered"},
		{responsesRoute, `"background":1`, "background must be"},
		{responsesRoute, `"previous_response_id":["a"]`, "must be a string"},
		{messagesRoute, `"thinking":{"budget_tokens":"2000"}`, "thinking.budget_tokens must be"},
		{messagesRoute, `"system":` + strings.Repeat(`{"type":"tool_result","content":`, 20) + `""` + strings.Repeat("}", 20), "too deeply"},
		{geminiRoute, `"model":"models/other"`, "differs from the model in the path"},
		{geminiRoute, `"generationConfig":{},"generation_config":{}`, "twice"},
		{geminiRoute, `"generationConfig":{"maxOutputTokens":1,"max_output_tokens":9}`, "twice"},
		{geminiRoute, `"generationConfig":[{"candidateCount":8}]`, "must be an object"},
		{geminiRoute, `"generationConfig":{"responseModalities":[2]}`, "must be a string"},
		{geminiRoute, `"serviceTier":3`, "must be a string"},
		{geminiBatchRoute, `"requests":[{"model":"models/other"}]`, "requests.0.model differs"},
		{bedrockRoute, `"inferenceConfig":{"MaxTokens":9}`, `write it as "maxTokens"`},
	} {
		_, err := c.api.Parse(c.path, nil, nil, []byte(c.request(c.members)))
		if err == nil || errors.Is(err, ErrRoute) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100s: got %v, want %q", c.members, err, c.want)
		}
	}
	for _, body := range []string{``, `null`, `[]`} {
		if _, err := Gemini.Parse(geminiRoute.path, nil, nil, []byte(body)); err == nil {
			t.Errorf("%q was taken for a request", body)
		}
	}
	if _, err := Gemini.Parse(geminiRoute.path, nil, http.Header{"Content-Encoding": {"zstd"}}, []byte(`{}`)); err == nil {
		t.Error("a compressed body was taken as it is")
	}
}

func TestUnbounded(t *testing.T) {
	part := func(s string) string { return `"messages":[{"role":"user","content":[` + s + `]}]` }
	for _, c := range []struct {
		route
		members, want string
	}{
		{chatRoute, `"model":"nousresearch/hermes","tools":[{"type":"function","function":{"parameters":{"url":1,"URL":2,"file_id":3}}}],"top_k":5,"plugins":null`, ""},
		{chatRoute, `"messages":[{"role":"assistant","content":null,"audio":null,"tool_calls":[{"id":"c"}]},{"role":"tool","content":"https://a.example"}]`, ""},
		{chatRoute, `"web_search_options":{},"plugins":[{}]`, "web_search_options"},
		{chatRoute, `"plugins":[{"id":"web"}]`, "plugins"},
		{chatRoute, `"models":["dear"]`, "models"},
		{chatRoute, `"prediction":{"content":"x"}`, "prediction"},
		{chatRoute, `"new\nfield":1`, `new\nfield`},
		{chatRoute, `"chat_template_kwargs":{"chat_template":"x"}`, "chat_template_kwargs.chat_template"},
		{chatRoute, `"model":"gpt-4o-search-preview"`, "model (gpt-4o-search-preview)"},
		{chatRoute, `"model":"a/b:online"`, "model (a/b:online)"},
		{chatRoute, `"model":"openrouter/auto"`, "model (openrouter/auto)"},
		{chatRoute, `"tools":[{"type":"openrouter:web_search"}]`, "tools.0 (openrouter:web_search)"},
		{chatRoute, `"messages":[{"audio":{"id":"a"}}]`, "messages.0.audio"},
		{chatRoute, part(`{"type":"image_url","image_url":{"url":"https://a.example/data:image/png;base64,"}}`), "messages.0.content.0.image_url.url (not an inline image)"},
		{chatRoute, part(`{"type":"image_url","image_url":"data:application/pdf;base64,AA"}`), "messages.0.content.0.image_url (not an inline image)"},
		{chatRoute, part(`{"type":"text","video_url":"https://a.example"}`), "messages.0.content.0.video_url"},
		{chatRoute, part(`{"type":"input_audio"}`), "messages.0.content.0 (input_audio)"},
		{chatRoute, part(`{"type":"file"}`), "messages.0.content.0 (file)"},
		{geminiChatRoute, `"extra_body":{"google":{"thinking_config":{},"cached_content":"c"}}`, "extra_body.google.cached_content"},
		{completionsRoute, `"prompt":[{"multimodal_data":[]}]`, "prompt.0 (neither text nor tokens)"},
		{embeddingsRoute, `"input":[[1,2],"a"],"dimensions":8`, ""},

		{responsesRoute, `"background":false,"tools":[{"type":"apply_patch"},{"type":"local_shell"},{"type":"shell"},{"type":"namespace","tools":[{"type":"custom"}]}]`, ""},
		{responsesRoute, `"input":[{"role":"user","content":"x"},{"type":"reasoning","id":"r","encrypted_content":"e"},{"type":"function_call_output","output":"x"}]`, ""},
		{responsesRoute, `"tools":[{"type":"mcp"}]`, "tools.0 (mcp)"},
		{responsesRoute, `"tools":[{"type":"tool_search"}]`, "tools.0 (tool_search)"},
		{responsesRoute, `"tools":[{"type":"shell","environment":{"type":"container_auto"}}]`, "tools.0 (shell)"},
		{responsesRoute, `"input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]`, "input.0.tools.0 (web_search)"},
		{responsesRoute, `"input":[{"id":"msg_1"}]`, "input.0 (item_reference)"},
		{responsesRoute, `"input":[{"type":"reasoning","id":"r","summary":[]}]`, ""},
		{responsesRoute, `"input":[{"type":"function_call_output","output":[{"type":"input_image","file_id":"f"}]}]`, "input.0.output.0.file_id"},
		{responsesRoute, `"prompt":{"id":"p"}`, "prompt"},
		{responsesRoute, `"conversation":"c"`, "conversation"},
		{responsesRoute, `"context_management":[{"type":"compaction"}]`, "context_management.0"},
		{responsesRoute, `"reasoning":{"mode":"pro"}`, "reasoning.mode (pro)"},

		{messagesRoute, `"tools":[{"name":"f"},{"type":"bash_20250124"}],"mcp_servers":[],"context_management":{"edits":[{"type":"clear_thinking_20251015"}]}`, ""},
		{messagesRoute, part(`{"type":"tool_use","input":{"type":"image","source":{"type":"url"}}},{"type":"document","source":{"type":"text"}}`), ""},
		{messagesRoute, `"tools":[{"type":"bash_code_execution_20250825"}]`, "tools.0 (bash_code_execution_20250825)"},
		{messagesRoute, `"mcp_servers":[{}]`, "mcp_servers.0"},
		{messagesRoute, `"container":"c"`, "container"},
		{messagesRoute, `"inference_geo":"us"`, "inference_geo (us)"},
		{messagesRoute, `"context_management":{"edits":[{"type":"compact_20260112"}]}`, "context_management.edits.0 (compact_20260112)"},
		{messagesRoute, part(`{"type":"tool_result","content":[{"type":"image","source":{"type":"url"}}]}`), "messages.0.content.0.content.0 (not an inline image)"},
		{messagesRoute, part(`{"type":"document","source":{"type":"base64"}}`), "messages.0.content.0 (a document that is not plain text)"},
		{messagesRoute, part(`{"type":"search_result","citations":{"enabled":true}}`), "messages.0.content.0.citations.enabled"},

		{geminiRoute, `"model":"models/gemini-x","tools":[{"function_declarations":[]}],"safety_settings":[],"generation_config":{"top_p":1},"contents":[{"role":"user","parts":[{"text":"x"}]}]`, ""},
		{geminiRoute, `"tools":{"google_search":{}}`, "tools.google_search"},
		{geminiRoute, `"cached_content":"c"`, "cached_content"},
		{geminiRoute, `"contents":{"parts":{"fileData":{}}}`, "contents.parts.fileData"},
		{geminiRoute, `"contents":[{"parts":[{"functionResponse":{"parts":[{"inline_data":{"mime_type":"video/mp4"}}]}}]}]`, "contents.0.parts.0.functionResponse.parts.0.inline_data (video/mp4)"},
		{geminiBatchRoute, `"requests":[{"content":{"parts":[{"fileData":{}}]}}]`, "requests.0.content.parts.0.fileData"},

		{bedrockRoute, `"system":[{"text":"x"}],"toolConfig":{"tools":[{"toolSpec":{}}]},` + part(`{"toolResult":{"content":[{"json":{"video":1}}]}}`), ""},
		{bedrockRoute, `"toolConfig":{"tools":[{"systemTool":{}}]}`, "toolConfig.tools.0.systemTool"},
		{bedrockRoute, `"additionalModelRequestFields":{"max_tokens":9}`, "additionalModelRequestFields.max_tokens"},
		{bedrockRoute, `"guardrailConfig":{}`, "guardrailConfig"},
		{bedrockRoute, part(`{"image":{"source":{"s3Location":{}}}}`), "messages.0.content.0.image.source.s3Location"},
		{bedrockRoute, part(`{"document":{"format":"pdf","source":{"bytes":"AA"}}}`), "messages.0.content.0.document.source.bytes (pdf)"},
	} {
		equal(t, c.members, c.parse(t, c.members).Unbounded, c.want)
	}
}

func TestInputBound(t *testing.T) {
	data := strings.Repeat("A", 100_000)
	url := "data:image/png;base64," + data
	toolImage := `[{"type":"image_url","image_url":"` + url + `"}]`
	for _, c := range []struct {
		route
		members       string
		extra, images int // beside the bytes and the template
	}{
		{chatRoute, `"n":8,"messages":[{"content":"héllo 世界 \\ufdfa"}]`, 0, 0},
		{chatRoute, `"messages":[{"content":"` + "\ufdfa" + ` \ufdfa"}]`, 30 + 27, 0},
		{chatRoute, `"tools":[{"type":"function"},{"type":"custom"}]`, preambleTokens, 0},
		{chatRoute, `"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"` + url + `"}}]}]`, imageTokens - len(url), 1},
		{chatRoute, `"messages":[{"role":"tool","content":` + toolImage + `}]`, imageTokens - len(url) + len(toolImage), 1},
		{chatRoute, `"messages":[{"content":"` + url + `"}]`, 0, 0},
		{completionsRoute, `"prompt":["a","b","c"],"suffix":"12345678"`, 2 * (10 + templateTokens), 0},
		{responsesRoute, `"input":[{"type":"computer_call_output","output":{"type":"computer_screenshot","image_url":"` + url + `"}}]`, imageTokens - len(url), 1},
		{messagesRoute, `"tools":[{"type":"computer_20250124"},{"type":"browser_toolset_20260801"}]`, preambleTokens + builtInTokens + toolsetTokens, 0},
		{messagesRoute, `"system":[{"type":"tool_reference"},{"type":"tool_reference"}],"tools":[{"name":"f"}]`, preambleTokens + 2*len(`{"name":"f"}`), 0},
		{messagesRoute, `"model":"claude-x","system":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + data + `"}}]`, scaledImageTokens - len(data), 1},
		{geminiRoute, `"contents":[{"parts":[{"inlineData":{"mimeType":"image/png","data":"` + data + `"}}]}]`, scaledImageTokens - len(data), 1},
		{bedrockRoute, `"messages":[{"content":[{"image":{"source":{"bytes":"` + data + `"}}}]}]`, imageTokens - len(data), 1},
	} {
		r, name := c.parse(t, c.members), printable(c.members)
		equal(t, name, []int{int(r.Worst.Input) - len(c.request(c.members)) - templateTokens, r.Images}, []int{c.extra, c.images})
		equal(t, name, r.Unbounded, "")
	}
}

func TestWhatARequestAsksFor(t *testing.T) {
	type asks struct {
		choices, cap, least int64
		previous            string
		worst               price.Worst
	}
	for _, c := range []struct {
		route
		members string
		want    asks
	}{
		{chatRoute, `"n":2,"n_cmpl":5,"max_tokens":7,"n_predict":90,"service_tier":"auto"`, asks{5, 90, 1, "", price.Worst{CacheWrite: true}}},
		{chatRoute, `"service_tier":"priority","modalities":["text","audio"],"max_tokens":null`, asks{1, 0, 1, "", price.Worst{Service: "priority", CacheWrite: true, AudioOutput: true}}},
		{completionsRoute, `"prompt":["a",[1]],"n":2,"best_of":3`, asks{6, 0, 1, "", price.Worst{}}},
		{completionsRoute, `"prompt":[1,2,3]`, asks{1, 0, 1, "", price.Worst{}}},
		{embeddingsRoute, `"input":["a","b"]`, asks{}},
		{responsesRoute, `"previous_response_id":"r","prompt_cache_options":{"ttl":"12h"}`, asks{1, 0, 16, "r", price.Worst{CacheWrite: true, CacheWriteLong: true}}},
		{responsesRoute, `"max_output_tokens":5`, asks{1, 5, 5, "", price.Worst{CacheWrite: true}}},
		{messagesRoute, `"max_tokens":9000,"thinking":{"budget_tokens":4000},"speed":"fast"`, asks{1, 9000, 1025, "", price.Worst{Service: "fast"}}},
		{messagesRoute, `"system":[{"type":"text","cache_control":{}}]`, asks{1, 0, 1, "", price.Worst{CacheWrite: true}}},
		{messagesRoute, `"tools":[{"cache_control":{"ttl":"1h"}}],"cache_control":{}`, asks{1, 0, 1, "", price.Worst{CacheWrite: true, CacheWriteLong: true}}},
		{geminiRoute, `"generation_config":{"candidate_count":3,"maxOutputTokens":8,"responseModalities":["IMAGE"]}`, asks{3, 8, 1, "", price.Worst{ImageOutput: true}}},
		{bedrockRoute, `"serviceTier":{"type":"flex"},"system":[{"cachePoint":{"ttl":"1h"}}]`, asks{1, 0, 1, "", price.Worst{Service: "flex", CacheWrite: true, CacheWriteLong: true}}},
	} {
		r := c.parse(t, c.members)
		r.Worst.Input = 0
		equal(t, c.members, asks{r.Choices, r.Cap, r.LeastCap, r.Previous, r.Worst}, c.want)
	}
}
