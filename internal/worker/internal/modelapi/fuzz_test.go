package modelapi

import (
	"encoding/json"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func fuzzRoute(n uint8) route {
	routes := []route{chatRoute, completionsRoute, responsesRoute, messagesRoute, geminiRoute, bedrockRoute, embeddingsRoute, geminiBatchRoute, geminiChatRoute}
	return routes[int(n)%len(routes)]
}

// FuzzParse checks that whatever is accepted has the cap in force, both to Parse
// and to a server that matches keys loosely, as encoding/json does.
func FuzzParse(f *testing.F) {
	for n, members := range []string{
		`"n":2,"max_tokens":9,"stream":true,"stream_options":{},"messages":[{"content":[{"type":"image_url","image_url":"data:image/png;base64,AA"}]}]`,
		`"prompt":["a",[1]],"suffix":"\ufdfa","n_predict":null`,
		`"max_output_tokens":20,"input":[{"type":"reasoning","id":"r"}],"tools":[{"type":"shell"}]`,
		`"max_tokens":9000,"thinking":{"budget_tokens":4000},"system":[{"type":"text","cache_control":{"ttl":"1h"}}]`,
		`"generation_config" : { "candidateCount":2 },"contents":{"parts":[{"text":"x"}]}`,
		`"inferenceConfig":null,"messages":[{"content":[{"image":{"source":{"bytes":"AA"}}}]}]`,
		`"input":"x"`,
		`"requests":[{"content":{"parts":[{"text":"x"}]}}]`,
		`"max_completion_tokens":5,"messages":[{"content":"x"}]`,
	} {
		f.Add(uint8(n), fuzzRoute(uint8(n)).request(members))
	}
	f.Fuzz(func(t *testing.T, n uint8, body string) {
		const limit = 2000
		route := fuzzRoute(n)
		r, err := route.api.Parse(route.path, nil, nil, []byte(body))
		if err != nil {
			return
		}
		equal(t, "the input bound is positive", r.Worst.Input > 0, true)
		r.Compatible = n >= 128
		sent := r.Body(limit)
		again, err := route.api.Parse(route.path, nil, nil, sent)
		if err != nil && strings.Contains(err.Error(), "too many keys") {
			return // with the one that was added
		} else if err != nil {
			t.Fatalf("%s: %v", sent, err)
		}
		equal(t, string(sent), []any{again.Model, again.Choices, again.Stream, again.Unbounded}, []any{r.Model, r.Choices, r.Stream, r.Unbounded})
		if r.Choices > 0 && (again.Cap < 1 || again.Cap > limit) {
			t.Errorf("%s has a cap of %d", sent, again.Cap)
		}
		if r.optsIntoUsage() {
			var loose struct {
				Model   string
				N       int64
				Stream  bool
				Max     int64 `json:"max_tokens"`
				Options struct {
					Usage bool `json:"include_usage"`
				} `json:"stream_options"`
			}
			if err := json.Unmarshal(sent, &loose); err != nil || loose.Max > limit || loose.N > r.Choices ||
				loose.Stream && !loose.Options.Usage || !strings.HasSuffix(loose.Model, r.Model) {
				t.Errorf("%s reads as %+v: %v", sent, loose, err)
			}
		}
	})
}

// FuzzRelay checks that nothing depends on how a body is split, that only usage is
// ever left out, and that no count is negative or near an overflow.
func FuzzRelay(f *testing.F) {
	for n, body := range []string{
		events(textChunk, stopChunk, usageChunk, "[DONE]"),
		strings.ReplaceAll(events(stopChunk, usageChunk), "\n", "\r\n"),
		events(`{"type":"response.completed","response":{"output":[{"type":"web_search_call"}],"usage":{"input_tokens":3,"output_tokens":4}}}`),
		events(messageStart, messageEnd, `{"type":"message_delta","usage":{"iterations":[{"model":"a","input_tokens":1}]}}`),
		"[" + geminiText + "," + geminiEnd + "]",
		frame("event", "metadata", bedrockUsage),
		`{"data":[{"embedding":"\\\""}],` + chatUsage + `}`,
	} {
		f.Add(uint8(n), uint8(n), body)
	}
	f.Fuzz(func(t *testing.T, n, size uint8, body string) {
		r, contentType := fuzzRoute(n).parse(t, ``), ""
		if strings.HasPrefix(body, "\x00") {
			contentType = binaryType
		}
		random := rand.New(rand.NewPCG(uint64(size), 0))
		want, relayed := relay(t, r, contentType, []byte(body))
		got, out := relay(t, r, contentType, split([]byte(body), func() int { return 1 + random.IntN(1+int(size)) })...)
		equal(t, "reply", got, want)
		equal(t, "relayed", out, relayed)
		if !r.optsIntoUsage() || !strings.Contains(body, "usage") && !strings.Contains(body, `\u`) {
			equal(t, "relayed", out, body)
		}
		checkCounts(t, got)
	})
}

func checkCounts(t *testing.T, reply Reply) {
	t.Helper()
	for _, part := range reply.Parts {
		u := part.Usage
		counts := []int64{u.Input, u.Output, u.CacheRead, u.CacheWrite, u.CacheWriteLong, u.Reasoning, u.WebSearches, u.AudioInput, u.AudioOutput, u.ImageOutput}
		if slices.Min(counts) < 0 || slices.Max(counts) > 1<<58 {
			t.Errorf("got %+v", u)
		}
	}
}

// FuzzEventStream mends the checksums, which no other change to a frame gets past. A stream
// counts as the same payload does in any other framing, however it is split, and never once damaged.
func FuzzEventStream(f *testing.F) {
	f.Add("metadata", bedrockUsage, uint16(3))
	f.Add("metadata", `{"usage":{"inputTokens":1e30,"outputTokens":4,"cacheDetails":[{"ttl":"1h","inputTokens":2}]}}`, uint16(40))
	f.Add("contentBlockDelta", bedrockUsage, uint16(0))
	f.Add("messageStop", `{"stopReason":"max_tokens"}`, uint16(700))
	f.Add(strings.Repeat("x", 256)+"\x05:kind\x07\xff\xff", `{`, uint16(9))
	f.Fuzz(func(t *testing.T, event, payload string, n uint16) {
		r, body := bedrockRoute.parse(t, ``), []byte(frame("event", event, payload))
		want, _ := relay(t, r, binaryType, body)
		got, out := relay(t, r, binaryType, split(body, func() int { return 1 + int(n%64) })...)
		equal(t, "reply", got, want)
		equal(t, "relayed", out, string(body))
		checkCounts(t, got)
		if event == "metadata" && strings.HasPrefix(payload, "{") && json.Valid([]byte(payload)) {
			plain, _ := relay(t, r, "", []byte(payload))
			equal(t, "as JSON", plain, want)
		}
		body[int(n)%len(body)] ^= 1 << (n % 8)
		damaged, _ := relay(t, r, binaryType, body)
		equal(t, "a damaged stream is final", damaged.Final, false)
	})
}

func TestIterationsAreNotReadAgainForEachEvent(t *testing.T) {
	const runs = 500
	start := `{"type":"message_start","message":{"usage":{"input_tokens":1,"iterations":[` + strings.Repeat(`{"model":"a\n","input_tokens":1},`, runs-1) + `{}]}}}`
	body := events(start) + strings.Repeat(events(messageEnd), runs)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	reply, _ := relay(t, messagesRoute.parse(t, ``), "", []byte(body))
	runtime.ReadMemStats(&after)
	if allocations := after.Mallocs - before.Mallocs; allocations > 100*runs || len(reply.Parts) != 2 || reply.Parts[1].Usage.Input != runs-1 {
		t.Errorf("got %+v, with %d allocations", reply, allocations)
	}
}

func TestARequestHasADeepestNesting(t *testing.T) {
	for depth, accepted := range map[int]bool{10_000: true, 10_001: false} {
		body := chatRoute.request(`"metadata":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1))
		_, err := OpenAI.Parse(chatRoute.path, nil, nil, []byte(body))
		equal(t, "accepted", err == nil, accepted)
	}
}
