package modelapi

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"sbx/internal/price"
)

// chat reads Chat, legacy Completions and Embeddings. Some servers put running
// totals in every chunk, so usage is final only once the choices have ended.
func (m *meter) chat(doc gjson.Result, whole bool) (usageOnly bool) {
	m.identify(doc.Get("id"), doc.Get("model"))
	m.served(doc.Get("service_tier"))
	empty := true
	for choice := range items(doc.Get("choices")) {
		empty, m.fresh = false, false
		m.finish(choice.Get("index").Int(), choice.Get("finish_reason"))
		m.failure(choice.Get("error"))
	}
	usage := doc.Get("usage")
	if !usage.IsObject() {
		return false
	}
	complete := m.openAIUsage(usage, "prompt_tokens", "completion_tokens")
	m.fresh = complete
	m.Final = complete && (whole || m.allFinished())
	return empty && doc.Get("error").Type == gjson.Null
}

// openAIUsage reads usage whose totals have these names, and reports whether it
// gives both.
func (m *meter) openAIUsage(usage gjson.Result, input, output string) bool {
	in, out := usage.Get(input+"_details"), usage.Get(output+"_details")
	u := price.Usage{
		Input:       m.count(usage.Get(input)),
		CacheRead:   m.count(in.Get("cached_tokens")),
		CacheWrite:  m.count(in.Get("cache_write_tokens")),
		AudioInput:  m.count(in.Get("audio_tokens")),
		Reasoning:   m.count(out.Get("reasoning_tokens")),
		AudioOutput: m.count(out.Get("audio_tokens")),
		ImageOutput: m.count(out.Get("image_tokens")),
		WebSearches: m.count(usage.Get("server_tool_use.web_search_requests")),
	}
	split := in.Get("cache_write_tokens_details")
	u.CacheWriteLong = m.longWrites(u.CacheWrite, split, split.Get("ttl_12h_tokens"))
	total := usage.Get("total_tokens")
	if m.request.format == embeddings {
		m.usage = price.Usage{Input: max(u.Input, m.count(total))}
		return true
	}
	// Gemini and xAI count reasoning only in the total.
	u.Output = max(m.count(usage.Get(output)), m.count(total)-u.Input)
	m.usage = u
	return isNumber(usage.Get(input)) && (isNumber(usage.Get(output)) || isNumber(total))
}

func (m *meter) responses(doc gjson.Result, whole bool) {
	kind := doc.Get("type").Str
	if kind == "error" {
		m.failure(doc)
	}
	if !whole {
		doc = doc.Get("response")
		m.failure(doc.Get("error"))
	}
	m.identify(doc.Get("id"), doc.Get("model"))
	status := doc.Get("status")
	if oneOf(status.Str, "queued in_progress") || !whole && !oneOf(kind, "response.completed response.incomplete response.failed") {
		return
	}
	m.served(doc.Get("service_tier"))
	m.finish(0, status)
	m.finish(0, doc.Get("incomplete_details.reason"))
	m.Final = m.openAIUsage(doc.Get("usage"), "input_tokens", "output_tokens")
	if searches := doc.Get("tool_usage.web_search.num_requests"); isNumber(searches) {
		m.usage.WebSearches = m.count(searches)
	} else if m.usage.WebSearches == 0 {
		for item := range items(doc.Get("output")) {
			if item.Get("type").Str == "web_search_call" {
				m.usage.WebSearches++
			}
		}
	}
}

func (m *meter) messages(doc gjson.Result, whole bool) {
	stop := doc.Get("stop_reason")
	switch kind := doc.Get("type").Str; {
	case whole:
	case kind == "message_start":
		doc = doc.Get("message")
	case kind == "message_delta":
		stop = doc.Get("delta.stop_reason")
	default:
		return
	}
	m.identify(doc.Get("id"), doc.Get("model"))
	m.finish(0, stop)
	usage := doc.Get("usage")
	if m.service != "fast" { // speed outranks the tier
		m.served(usage.Get("service_tier"))
	}
	if speed := usage.Get("speed"); speed.Str == "fast" || m.service == "fast" {
		m.served(speed)
	}
	if m.totals == nil {
		m.totals = map[string]int64{}
	}
	m.usage = m.anthropicUsage(usage, m.totals)
	if runs := usage.Get("iterations"); runs.Get("0").IsObject() {
		m.runs = runs
	}
	_, hasInput := m.totals["input_tokens"]
	m.Final = (whole || m.allFinished()) && hasInput && isNumber(usage.Get("output_tokens"))
}

// anthropicUsage overwrites the totals that usage gives, and keeps the rest.
func (m *meter) anthropicUsage(usage gjson.Result, totals map[string]int64) price.Usage {
	get := func(path string) int64 {
		if v := usage.Get(path); v.Type != gjson.Null {
			totals[path] = m.count(v)
		}
		return totals[path]
	}
	const long = "cache_creation.ephemeral_1h_input_tokens"
	u := price.Usage{
		Output:         get("output_tokens"),
		CacheRead:      get("cache_read_input_tokens"),
		CacheWrite:     get("cache_creation_input_tokens"),
		CacheWriteLong: get(long),
		Reasoning:      get("output_tokens_details.thinking_tokens"),
		WebSearches:    get("server_tool_use.web_search_requests"),
	}
	if _, split := totals[long]; !split && m.request.Worst.CacheWriteLong {
		u.CacheWriteLong = u.CacheWrite
	}
	u.Input = get("input_tokens") + u.CacheRead + u.CacheWrite
	return u
}

// sumRuns adds up Anthropic's iterations by model. Of them, the top level leaves out
// those for compaction and advice.
func (m *meter) sumRuns() {
	sums := map[string]price.Usage{"": {Reasoning: m.usage.Reasoning, WebSearches: m.usage.WebSearches}}
	for run := range items(m.runs) {
		model := run.Get("model").Str
		if model == m.Model {
			model = ""
		}
		sum, u := sums[model], m.anthropicUsage(run, map[string]int64{})
		sum.Input += u.Input
		sum.Output += u.Output
		sum.CacheRead += u.CacheRead
		sum.CacheWrite += u.CacheWrite
		sum.CacheWriteLong += u.CacheWriteLong
		sums[model] = sum
	}
	m.usage, m.Parts = sums[""], nil
	delete(sums, "")
	for _, model := range slices.Sorted(maps.Keys(sums)) {
		m.Parts = append(m.Parts, Part{model, sums[model]})
	}
}

// gemini takes the last running totals, not the largest: they can fall.
func (m *meter) gemini(doc gjson.Result, whole bool) {
	m.identify(doc.Get("responseId"), doc.Get("modelVersion"))
	var searches int64
	for candidate := range items(doc.Get("candidates")) {
		m.Final = false
		m.finish(candidate.Get("index").Int(), candidate.Get("finishReason"))
		searches += candidate.Get("groundingMetadata.webSearchQueries.#").Int()
	}
	m.usage.WebSearches = max(m.usage.WebSearches, searches)
	blocked := doc.Get("promptFeedback.blockReason")
	m.finish(0, blocked)
	usage := doc.Get("usageMetadata")
	if !isNumber(usage.Get("promptTokenCount")) {
		return
	}
	m.served(usage.Get("serviceTier"))
	u := price.Usage{
		Input:       m.count(usage.Get("promptTokenCount")) + m.count(usage.Get("toolUsePromptTokenCount")),
		CacheRead:   m.count(usage.Get("cachedContentTokenCount")),
		AudioInput:  m.count(usage.Get(`promptTokensDetails.#(modality=="AUDIO").tokenCount`)),
		Reasoning:   m.count(usage.Get("thoughtsTokenCount")),
		AudioOutput: m.count(usage.Get(`candidatesTokensDetails.#(modality=="AUDIO").tokenCount`)),
		ImageOutput: m.count(usage.Get(`candidatesTokensDetails.#(modality=="IMAGE").tokenCount`)),
		WebSearches: m.usage.WebSearches,
	}
	u.Output = m.count(usage.Get("candidatesTokenCount")) + u.Reasoning
	m.usage, m.Final = u, whole || m.allFinished() || blocked.Str != ""
}

func (m *meter) converse(doc gjson.Result) {
	m.finish(0, doc.Get("stopReason"))
	m.served(doc.Get("serviceTier.type"))
	usage := doc.Get("usage")
	if !usage.IsObject() {
		return
	}
	u := price.Usage{
		Output:     m.count(usage.Get("outputTokens")),
		CacheRead:  m.count(usage.Get("cacheReadInputTokens")),
		CacheWrite: m.count(usage.Get("cacheWriteInputTokens")),
	}
	u.Input = m.count(usage.Get("inputTokens")) + u.CacheRead + u.CacheWrite
	split := usage.Get("cacheDetails")
	u.CacheWriteLong = m.longWrites(u.CacheWrite, split, split.Get(`#(ttl=="1h").inputTokens`))
	m.usage, m.Final = u, isNumber(usage.Get("inputTokens")) && isNumber(usage.Get("outputTokens"))
}
