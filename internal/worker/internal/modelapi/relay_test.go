package modelapi

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"sbx/internal/price"
)

const (
	binaryType = "application/vnd.amazon.eventstream"

	chatUsage  = `"usage":{"prompt_tokens":3,"completion_tokens":4}`
	textChunk  = `{"choices":[{"delta":{"content":"hi"}}]}`
	stopChunk  = `{"choices":[{"finish_reason":"stop"}]}`
	usageChunk = `{"choices":[],` + chatUsage + `}`

	messageStart = `{"type":"message_start","message":{"usage":{"input_tokens":3,"output_tokens":1,"service_tier":"standard"}}}`
	messageEnd   = `{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"input_tokens":null,"output_tokens":4}}`
	geminiText   = `{"candidates":[{}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":4}}`
	geminiEnd    = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":4}}`
	bedrockUsage = `{"usage":{"inputTokens":3,"outputTokens":4}}`
)

func events(docs ...string) string { return "data: " + strings.Join(docs, "\n\ndata: ") + "\n\n" }

// frame returns a frame of AWS's stream. kind is event or exception.
func frame(kind, name, payload string) string {
	var headers []byte
	for _, h := range [][2]string{{":message-type", kind}, {":" + kind + "-type", name}} {
		headers = append(append(headers, byte(len(h[0]))), h[0]...)
		headers = append(append(headers, 7, 0, byte(len(h[1]))), h[1]...)
	}
	f := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
	f = binary.BigEndian.AppendUint32(f, uint32(len(headers)))
	f = binary.BigEndian.AppendUint32(f, crc32.ChecksumIEEE(f))
	f = append(append(f, headers...), payload...)
	return string(binary.BigEndian.AppendUint32(f, crc32.ChecksumIEEE(f)))
}

func TestWhenUsageIsFinal(t *testing.T) {
	const running = `{"choices":[{"delta":{}}],` + chatUsage + `}`
	for name, c := range map[string]struct {
		route
		members, body string
		final         bool
		fault         Fault
	}{
		"running totals, cut":       {chatRoute, ``, events(running), false, NoFault},
		"running totals, done":      {chatRoute, ``, events(running, "[DONE]"), true, NoFault},
		"content after the usage":   {chatRoute, ``, events(running, textChunk, "[DONE]"), false, NoFault},
		"one of two choices ended":  {chatRoute, `"n":2`, events(stopChunk, running), false, NoFault},
		"no last blank line":        {chatRoute, ``, events(stopChunk) + "data:" + usageChunk, true, NoFault},
		"data on two lines":         {chatRoute, ``, events(stopChunk, "{\ndata: "+chatUsage+"}"), true, NoFault},
		"JSON for a stream":         {chatRoute, `"stream":true`, "\n " + usageChunk, true, NoFault},
		"lines of JSON":             {chatRoute, ``, running + "\n" + textChunk, false, NoFault},
		"zeros":                     {chatRoute, ``, `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`, false, NoFault},
		"a negative count":          {chatRoute, ``, `{"usage":{"prompt_tokens":3,"completion_tokens":-4}}`, false, NoFault},
		"no count of output":        {chatRoute, ``, `{"usage":{"prompt_tokens":3}}`, false, NoFault},
		"usage in the text":         {chatRoute, ``, events(`{"choices":[{"finish_reason":"stop","delta":{"content":"\\\"}}],\"usage\":{\"prompt_tokens\":3,\"completion_tokens\":4}}\n\ndata: "}}]}`, "[DONE]"), false, NoFault},
		"usage in a comment":        {chatRoute, ``, events(stopChunk) + ": data: " + usageChunk + "\n\n", false, NoFault},
		"usage in a tool's input":   {messagesRoute, ``, `{"content":[{"input":{"usage":{"input_tokens":3,"output_tokens":4}}}]}`, false, NoFault},
		"a router's error":          {chatRoute, ``, events(textChunk, `{"error":{"code":502}}`), false, Passing},
		"an old delta":              {messagesRoute, ``, events(messageStart, messageEnd), true, NoFault},
		"overloaded":                {messagesRoute, ``, events(messageStart, `{"type":"error","error":{"type":"overloaded_error"}}`), false, Passing},
		"a response in progress":    {responsesRoute, ``, events(`{"type":"response.created","response":{"usage":{"input_tokens":3,"output_tokens":0}}}`), false, NoFault},
		"a failed response":         {responsesRoute, ``, events(`{"type":"response.failed","response":{"error":{"code":"server_error"},"usage":{"input_tokens":3,"output_tokens":4}}}`), true, Passing},
		"no quota in a stream":      {responsesRoute, ``, events(`{"type":"error","code":"insufficient_quota"}`), false, Lasting},
		"an array":                  {geminiRoute, ``, "[" + geminiText + ",\r\n" + geminiEnd + "]", true, NoFault},
		"an open array":             {geminiRoute, ``, "[" + geminiEnd + ",", false, NoFault},
		"a blocked prompt":          {geminiRoute, ``, events(`{"promptFeedback":{"blockReason":"SAFETY"},"usageMetadata":{"promptTokenCount":3,"thoughtsTokenCount":4}}`), true, NoFault},
		"embeddings without counts": {geminiBatchRoute, ``, `{"embeddings":[{"values":[1]}]}`, false, NoFault},
		"after a huge frame":        {bedrockRoute, ``, frame("event", "contentBlockDelta", strings.Repeat("x", maxFrame)) + frame("event", "metadata", bedrockUsage), true, NoFault},
		"usage in a delta":          {bedrockRoute, ``, frame("event", "contentBlockDelta", bedrockUsage), false, NoFault},
		"a bad checksum":            {bedrockRoute, ``, strings.Replace(frame("event", "metadata", bedrockUsage), ":4}", ":1}", 1), false, NoFault},
		"throttled":                 {bedrockRoute, ``, frame("exception", "throttlingException", `{}`), false, Passing},
	} {
		contentType := "text/event-stream"
		if c.api == Bedrock {
			contentType = binaryType
		}
		got, _ := relay(t, c.parse(t, c.members), contentType, []byte(c.body))
		equal(t, name, []any{got.Final, got.Fault}, []any{c.final, c.fault})
		if got.Final {
			equal(t, name, []int64{got.Parts[0].Usage.Input, got.Parts[0].Usage.Output}, []int64{3, 4})
		}
	}
}

func TestWhatChangesThePrice(t *testing.T) {
	for _, c := range []struct {
		route
		members, body string
		want          price.Usage
	}{
		{chatRoute, `"service_tier":"priority"`, usageChunk, price.Usage{Input: 3, Output: 4, Service: "priority"}},
		{chatRoute, `"service_tier":"priority"`, `{"service_tier":"default",` + chatUsage + `}`, price.Usage{Input: 3, Output: 4}},
		{chatRoute, `"prompt_cache_options":{"ttl":"12h"}`,
			`{"usage":{"prompt_tokens":9,"completion_tokens":8,"prompt_tokens_details":{"cache_write_tokens":5,"audio_tokens":2},"completion_tokens_details":{"audio_tokens":3}}}`,
			price.Usage{Input: 9, Output: 8, CacheWrite: 5, CacheWriteLong: 5, AudioInput: 2, AudioOutput: 3}},
		{responsesRoute, ``, `{"usage":{"input_tokens":9,"output_tokens":1,"input_tokens_details":{"cache_write_tokens":5,"cache_write_tokens_details":{"ttl_12h_tokens":2}}}}`,
			price.Usage{Input: 9, Output: 1, CacheWrite: 5, CacheWriteLong: 2}},
		{messagesRoute, `"speed":"fast"`, events(messageStart, messageEnd), price.Usage{Input: 3, Output: 4, Service: "fast"}},
		{messagesRoute, `"speed":"fast"`, `{"usage":{"input_tokens":1,"output_tokens":1,"speed":"standard","cache_creation_input_tokens":5,"cache_creation":{"ephemeral_1h_input_tokens":2}}}`,
			price.Usage{Input: 6, Output: 1, CacheWrite: 5, CacheWriteLong: 2}},
		{geminiRoute, ``, `{"candidates":[{"groundingMetadata":{"webSearchQueries":["a","b"]}}],"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":8,"serviceTier":"flex",
			"promptTokensDetails":[{"modality":"TEXT","tokenCount":7},{"modality":"AUDIO","tokenCount":2}],"candidatesTokensDetails":[{"modality":"IMAGE","tokenCount":6}]}}`,
			price.Usage{Input: 9, Output: 8, AudioInput: 2, ImageOutput: 6, WebSearches: 2, Service: "flex"}},
		{geminiBatchRoute, ``, `{"usageMetadata":{"promptTokenCount":9}}`, price.Usage{Input: 9}},
		{bedrockRoute, ``, `{"serviceTier":{"type":"priority"},"usage":{"inputTokens":1,"outputTokens":1,"cacheWriteInputTokens":5,"cacheDetails":[{"ttl":"1h","inputTokens":2}]}}`,
			price.Usage{Input: 6, Output: 1, CacheWrite: 5, CacheWriteLong: 2, Service: "priority"}},
	} {
		got, _ := relay(t, c.parse(t, c.members), "", []byte(c.body))
		equal(t, c.body, []any{got.Final, got.Parts}, []any{true, own(c.want)})
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestEachEventIsWrittenBeforeTheNextRead(t *testing.T) {
	for _, eol := range []string{"\n", "\r\n", "\r"} {
		event := func(doc string) string { return strings.ReplaceAll(events(doc), "\n", eol) }
		text, stop, done := event(textChunk), event(stopChunk), event("[DONE]")
		usage := event(usageChunk)
		src := pieces{[]byte(text + stop[:9]), []byte(stop[9:]), []byte(usage[:len(usage)-1]), []byte(usage[len(usage)-1:] + done)}
		unread := map[string]int{}
		_, err := chatRoute.parse(t, ``).Relay(writerFunc(func(p []byte) (int, error) {
			unread[string(p)] = len(src)
			return len(p), nil
		}), &src, "")
		equal(t, "error", err, nil)
		equal(t, "reads left at each write", unread, map[string]int{text: 3, stop: 2, done: 0})
	}
}

func TestUsageOutlivesErrors(t *testing.T) {
	gone := errors.New("gone")
	body := events(textChunk, stopChunk, usageChunk)
	writes := 0
	got, err := chatRoute.parse(t, ``).Relay(writerFunc(func([]byte) (int, error) {
		writes++
		return 0, gone
	}), iotest.OneByteReader(strings.NewReader(body)), "")
	equal(t, "the client left", []any{got.Final, err, writes}, []any{true, gone, 1})

	got, err = chatRoute.parse(t, ``).Relay(io.Discard, io.MultiReader(strings.NewReader(body), iotest.ErrReader(gone)), "")
	equal(t, "the provider left after the usage", []any{got.Final, err}, []any{true, gone})

	got, err = geminiRoute.parse(t, ``).Relay(io.Discard, io.MultiReader(strings.NewReader(events(geminiEnd)), iotest.ErrReader(gone)), "")
	equal(t, "Gemini may have had more to say", []any{got.Final, err}, []any{false, gone})
}

func TestHugeRepliesInLittleMemory(t *testing.T) {
	const size = 40 << 20
	for name, c := range map[string]struct {
		route
		head, filler, tail string
		final              bool
	}{
		"embeddings":      {embeddingsRoute, `{"data":[{"embedding":[`, `0.125,`, `0]}],` + chatUsage + `}`, true},
		"a long line":     {chatRoute, `data: {"choices":[{"finish_reason":"stop","delta":{"content":"`, `a\"\\`, `"}}],` + chatUsage + "}\n\n", true},
		"endless nesting": {chatRoute, `{"usage":`, `[`, ``, false},
	} {
		block := []byte(strings.Repeat(c.filler, 1000))
		src := pieces{[]byte(c.head)}
		for range size / len(block) {
			src = append(src, block)
		}
		src = append(src, []byte(c.tail))
		left := len(c.head) + size/len(block)*len(block) + len(c.tail)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got, err := c.parse(t, ``).Relay(writerFunc(func(p []byte) (int, error) {
			left -= len(p)
			return len(p), nil
		}), &src, "")
		runtime.ReadMemStats(&after)
		equal(t, name, []any{got.Final, err, left}, []any{c.final, nil, 0})
		if used := after.TotalAlloc - before.TotalAlloc; used > size*3/4 {
			t.Errorf("%s: allocated %d bytes", name, used)
		}
	}
}
