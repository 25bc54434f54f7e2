package modelapi

import (
	"fmt"
	"testing"
)

func TestBody(t *testing.T) {
	const kept = ` "seed" : 12345678901234567890123, "tools":[{"function":{"z":1.0,"max_tokens":5,"a":"\u00e9<\/"}}]`
	for _, c := range []struct {
		route
		compatible    bool
		limit         int64
		members, want string
	}{
		{chatRoute, false, 0, kept, kept},
		{chatRoute, false, 50, kept, kept + `,"max_completion_tokens":50`},
		{chatRoute, true, 50, ``, `"max_tokens":50`},
		{chatRoute, false, 50, `"max_tokens":99`, `"max_tokens":50`},
		{chatRoute, false, 50, `"max_tokens":null`, `"max_tokens":null,"max_completion_tokens":50`},
		{chatRoute, true, 0, `"max_completion_tokens":99`, `"max_completion_tokens":99,"max_tokens":99`},
		{chatRoute, true, 50, `"n_predict":99,"max_completion_tokens":7`, `"n_predict":50,"max_completion_tokens":50,"max_tokens":50`},
		{chatRoute, true, 50, `"n_predict":null`, `"n_predict":50,"max_tokens":50`},
		{chatRoute, false, 0, `"stream":true`, `"stream":true,"stream_options":{"include_usage":true}`},
		{chatRoute, false, 0, `"stream":true,"stream_options":null`, `"stream":true,"stream_options":{"include_usage":true}`},
		{completionsRoute, false, 0, `"stream":true,"stream_options":{"include_usage":false,"x":1}`, `"stream":true,"stream_options":{"include_usage":true,"x":1}`},
		{completionsRoute, false, 50, ``, `"max_tokens":16`},
		{completionsRoute, true, 50, ``, `"max_tokens":50`},
		{geminiChatRoute, true, 50, `"max_completion_tokens":99`, `"max_completion_tokens":50`},
		{geminiChatRoute, false, 50, ``, `"max_tokens":50`},
		{responsesRoute, true, 50, `"stream":true`, `"stream":true,"max_output_tokens":50`},
		{embeddingsRoute, false, 50, ``, ``},
		{messagesRoute, false, 5000, `"max_tokens":8000,"thinking":{"budget_tokens":4000}`, `"max_tokens":5000,"thinking":{"budget_tokens":4000}`},
		{messagesRoute, false, 4000, `"max_tokens":8000,"thinking":{"budget_tokens":4000}`, `"max_tokens":4000,"thinking":{"budget_tokens":2000}`},
		{messagesRoute, false, 1025, `"max_tokens":8000,"thinking":{"budget_tokens":4000}`, `"max_tokens":1025,"thinking":{"budget_tokens":1024}`},
		{geminiRoute, false, 50, ``, `"generationConfig":{"maxOutputTokens":50}`},
		{geminiRoute, false, 50, `"generation_config":{"max_output_tokens":null}`, `"generation_config":{"max_output_tokens":50}`},
		{bedrockRoute, false, 2000, `"additionalModelRequestFields":{"thinking":{"budget_tokens":4000}}`,
			`"additionalModelRequestFields":{"thinking":{"budget_tokens":1999}},"inferenceConfig":{"maxTokens":2000}`},
	} {
		r := c.parse(t, c.members)
		r.Compatible = c.compatible
		r.Body(1) // leaves no trace
		equal(t, c.members, string(r.Body(c.limit)), c.request(c.want))
	}
}

func TestACallIsServedInTheClassThatWasReserved(t *testing.T) {
	for members, want := range map[string]string{``: "default", `"service_tier":"auto"`: "default", `"service_tier":"flex"`: "flex"} {
		for _, route := range []route{chatRoute, responsesRoute} {
			r := route.parse(t, members)
			r.PinService = true
			equal(t, members, string(r.Body(0)), route.request(`"service_tier":"`+want+`"`))
		}
	}
}

func TestSmallerCap(t *testing.T) {
	r := chatRoute.parse(t, ``)
	for message, want := range map[string]int64{
		"max_tokens is too large: 100000. This model supports at most 16384 completion tokens":                16384,
		"max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens for claude-4":       64000,
		"maxOutputTokens value of 100000 but the supported range is from 1 (inclusive) to 8193 (exclusive)":   8192,
		"The maximum tokens you requested exceeds the model limit of 4096.":                                   4096,
		"`max_tokens` must be less than or equal to `8192`":                                                   8192,
		"This model's maximum context length is 8192 tokens. You requested 100010 (100000 in the completion)": 8192 - r.Worst.Input,
		"max_tokens is too large":                 50000,
		"max_tokens is too large: at most 200000": 50000,
		"This model's maximum context length is 8192 tokens. Your messages resulted in 9000.": 0,
		"Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'.":  0,
		"temperature must be at most 2": 0,
	} {
		equal(t, message, r.SmallerCap(100000, 400, fmt.Appendf(nil, `{"error":{"message":%q}}`, message)), want)
	}
	tooLarge := []byte(`{"message":"max_tokens is too large"}`)
	equal(t, "a rate limit", r.SmallerCap(100, 429, tooLarge), 0)
	equal(t, "the job's own cap", chatRoute.parse(t, `"max_tokens":100`).SmallerCap(100, 400, tooLarge), 0)
	equal(t, "near the least", responsesRoute.parse(t, ``).SmallerCap(20, 400, tooLarge), 16)
	equal(t, "at the least", responsesRoute.parse(t, ``).SmallerCap(16, 400, tooLarge), 0)
}
