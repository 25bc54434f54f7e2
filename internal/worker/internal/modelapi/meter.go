package modelapi

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"sbx/internal/price"
)

// maxCount is beyond any true count of tokens, and keeps sums far from overflow.
const maxCount = 1 << 36

// A meter gathers a Reply from the skimmed documents of a body. It reads counts
// only at fixed paths, none of which leads into what the model wrote.
type meter struct {
	Reply
	request *Request
	usage   price.Usage // of the reply's own model
	service string      // the request's, until the reply names one
	reasons map[int64]string
	spoilt  bool // the body or a count is malformed, so nothing is final

	fresh  bool             // Chat: no content has come since the last usage
	totals map[string]int64 // Anthropic: the running totals by field
	runs   gjson.Result     // Anthropic: the last list of iterations
}

// read takes an event, or else the whole reply. It reports whether that was the
// usage-only chunk of a Chat stream.
func (m *meter) read(raw []byte, whole bool) (usageOnly bool) {
	if string(raw) == "[DONE]" {
		m.Final = m.Final || m.fresh
		return false
	}
	if !json.Valid(raw) {
		m.lost()
		return false
	}
	doc := gjson.ParseBytes(raw)
	m.failure(doc.Get("error"))
	switch m.request.format {
	case chat, completions, embeddings:
		return m.chat(doc, whole)
	case responses:
		m.responses(doc, whole)
	case messages:
		m.messages(doc, whole)
	case generate, embedContent, embedBatch:
		m.gemini(doc, whole)
	case converse:
		m.converse(doc)
	}
	return false
}

// lost notes that a part of the body is missing. Only Gemini's streams have no
// event that says that their usage is the last.
func (m *meter) lost() {
	if m.request.format == generate {
		m.Final = false
	}
}

// failure reads an error inside a 2xx reply. A numeric code is an HTTP status.
func (m *meter) failure(e gjson.Result) {
	if e.IsObject() {
		m.Fault = max(m.Fault, namedFault(e), statusFault(e.Get("code").Int()))
	}
}

func (m *meter) identify(id, model gjson.Result) {
	m.ID, m.Model = cmp.Or(id.Str, m.ID), cmp.Or(model.Str, m.Model)
}

func (m *meter) served(class gjson.Result) {
	if class.Str != "" {
		m.service = serviceClass(class.Str)
	}
}

func (m *meter) finish(choice int64, reason gjson.Result) {
	if reason.Str == "" || len(m.reasons) >= maxChoices {
		return
	}
	if m.reasons == nil {
		m.reasons = map[int64]string{}
	}
	m.reasons[choice] = strings.Clone(reason.Str) // or it would keep its document
	m.Cut = m.Cut || oneOf(reason.Str, "length max_tokens max_output_tokens MAX_TOKENS")
}

func (m *meter) allFinished() bool { return int64(len(m.reasons)) >= m.request.Choices }

// count returns zero for one that is absent or malformed.
func (m *meter) count(v gjson.Result) int64 {
	if v.Type != gjson.Null && (v.Type != gjson.Number || v.Num < 0 || v.Num > maxCount) {
		m.spoilt = true
		return 0
	}
	return int64(v.Num)
}

// longWrites returns the cache writes that are kept long. If the reply does not
// split them, they are whatever the request asked for.
func (m *meter) longWrites(writes int64, split, long gjson.Result) int64 {
	if split.Type != gjson.JSON && m.request.Worst.CacheWriteLong {
		return writes
	}
	return m.count(long)
}

func (m *meter) reply() Reply {
	if m.runs.Exists() {
		m.sumRuns()
	}
	r := m.Reply
	if m.usage.Input+m.usage.Output > 0 || len(r.Parts) > 0 {
		m.usage.Service = m.service
		r.Parts = append([]Part{{Usage: m.usage}}, r.Parts...)
	}
	r.Final = r.Final && !m.spoilt && len(r.Parts) > 0
	for _, choice := range slices.Sorted(maps.Keys(m.reasons)) {
		r.FinishReasons = append(r.FinishReasons, m.reasons[choice])
	}
	return r
}

// items returns the elements of v if it is an array.
func items(v gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if v.IsArray() {
			v.ForEach(func(_, item gjson.Result) bool { return yield(item) })
		}
	}
}

func isNumber(v gjson.Result) bool { return v.Type == gjson.Number }
