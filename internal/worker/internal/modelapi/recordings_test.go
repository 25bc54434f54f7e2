package modelapi

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"sbx/internal/price"
	"sbx/internal/testbed"
)

// recorded reads a file of real replies that lie beside the checkout.
func recorded(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../../../../shared/data/model-replies", name))
	if err != nil {
		testbed.Without(t, "this test reads ../shared/data/model-replies: %v", err)
	}
	return data
}

type recording struct {
	route
	contentType, model string
	counts             []string // input, cache read, cache write, output
	body               []byte
}

func recordings(t *testing.T) map[string]recording {
	t.Helper()
	routes := map[string]route{
		"openai.chat": chatRoute, "azure.chat": chatRoute, "openrouter.chat": chatRoute, "ollama.chat": chatRoute,
		"openai.embeddings": embeddingsRoute, "openai.responses": responsesRoute, "anthropic.messages": messagesRoute,
		"gemini.generateContent": geminiRoute, "gemini.streamGenerateContent": geminiRoute, "gemini.openai-chat": geminiChatRoute,
		"bedrock.converse": bedrockRoute, "bedrock.converse-stream": bedrockRoute,
	}
	all := map[string]recording{}
	for _, line := range strings.Split(strings.TrimSpace(string(recorded(t, "index.tsv"))), "\n")[1:] {
		f := strings.Split(line, "\t")
		all[f[0]] = recording{routes[f[1]], f[2], f[3], f[4:8], recorded(t, f[0])}
	}
	if len(all) < 32 {
		t.Fatalf("the index lists only %d recordings", len(all))
	}
	return all
}

// pieces gives one piece for each Read.
type pieces [][]byte

func (p *pieces) Read(buf []byte) (int, error) {
	if len(*p) == 0 {
		return 0, io.EOF
	}
	n := copy(buf, (*p)[0])
	if (*p)[0] = (*p)[0][n:]; len((*p)[0]) == 0 {
		*p = (*p)[1:]
	}
	return n, nil
}

func split(body []byte, size func() int) (p pieces) {
	for len(body) > 0 {
		n := min(size(), len(body))
		p, body = append(p, body[:n]), body[n:]
	}
	return p
}

func relay(t *testing.T, r *Request, contentType string, p ...[]byte) (Reply, string) {
	t.Helper()
	var out strings.Builder
	src := pieces(p)
	reply, err := r.Relay(&out, &src, contentType)
	if err != nil {
		t.Fatal(err)
	}
	return reply, out.String()
}

func TestRecordingsHoweverSplit(t *testing.T) {
	for name, rec := range recordings(t) {
		t.Run(name, func(t *testing.T) {
			r := rec.parse(t, ``)
			want, relayed := relay(t, r, rec.contentType, rec.body)
			counts := []string{"NA", "NA", "NA", "NA"}
			if want.Final {
				var sums [4]int64
				for _, part := range want.Parts {
					for i, n := range []int64{part.Usage.Input, part.Usage.CacheRead, part.Usage.CacheWrite, part.Usage.Output} {
						sums[i] += n
						counts[i] = strconv.FormatInt(sums[i], 10)
					}
				}
			}
			equal(t, "counts", counts, rec.counts)
			if rec.model != "NA" && rec.api != Bedrock {
				equal(t, "model", want.Model, rec.model)
			}
			visible := string(rec.body)
			if name == "openai-chat-stream.sse" {
				events := strings.SplitAfter(visible, "\n\n")
				visible = strings.Join(events[:len(events)-3], "") + "data: [DONE]\n\n"
				_, asked := relay(t, rec.parse(t, `"stream":true,"stream_options":{"include_usage":true}`), rec.contentType, rec.body)
				equal(t, "relayed to a client that asked for usage", asked, string(rec.body))
			}
			equal(t, "relayed", relayed, visible)

			check := func(p pieces) {
				t.Helper()
				first := len(p[0])
				if got, out := relay(t, r, rec.contentType, p...); !reflect.DeepEqual(got, want) || out != visible {
					t.Fatalf("in %d pieces, the first of %d bytes: got %+v and %q", len(p), first, got, out)
				}
			}
			check(split(rec.body, func() int { return 1 }))
			for seed := range uint64(20) {
				random := rand.New(rand.NewPCG(seed, 0))
				check(split(rec.body, func() int { return 1 + random.IntN(300) }))
			}
			for cut := 1; cut < len(rec.body) && len(rec.body) < 3000; cut++ {
				check(pieces{rec.body[:cut], rec.body[cut:]})
			}
		})
	}
}

func TestRecordingsCutShortAreNotFinal(t *testing.T) {
	for name, rec := range recordings(t) {
		// The document with the last usage ends at the last brace of its line.
		at := max(0, bytes.LastIndex(rec.body, []byte(`"usage`)))
		end := bytes.LastIndexByte(rec.body, '}')
		if strings.HasSuffix(name, ".sse") {
			end = bytes.LastIndexByte(rec.body[:at+bytes.IndexByte(rec.body[at:], '\n')], '}')
		}
		r := rec.parse(t, ``)
		for cut := end; cut >= 0; cut -= 1 + (end-cut)/200 {
			if reply, out := relay(t, r, rec.contentType, rec.body[:cut]); reply.Final || out != string(rec.body[:cut]) {
				t.Fatalf("%s cut at %d: got %+v and %d bytes", name, cut, reply, len(out))
			}
		}
	}
}

func TestRecordingsInDetail(t *testing.T) {
	all := recordings(t)
	for name, want := range map[string]Reply{
		"anthropic-stream-advisor.sse": {FinishReasons: []string{"end_turn"}, Parts: []Part{
			{"", price.Usage{Input: 2411, Output: 145, Reasoning: 47}}, {"claude-opus-4-8", price.Usage{Input: 2543, Output: 18}},
		}},
		"anthropic-stream-web-search.sse":             {FinishReasons: []string{"end_turn"}, Parts: own(price.Usage{Input: 22397, Output: 637, WebSearches: 2})},
		"openai-responses-stream-cache-reasoning.sse": {FinishReasons: []string{"completed"}, Parts: own(price.Usage{Input: 9463, CacheRead: 8320, Output: 582, Reasoning: 512, WebSearches: 1})},
		"gemini-max-tokens-thoughts-only.json":        {FinishReasons: []string{"MAX_TOKENS"}, Cut: true, Parts: own(price.Usage{Input: 15, Output: 2, Reasoning: 2})},
		"openrouter-stream-error.sse":                 {FinishReasons: []string{"length"}, Cut: true, Parts: own(price.Usage{Input: 43, Output: 10, Reasoning: 11})},
		"bedrock-converse-stream.eventstream":         {FinishReasons: []string{"end_turn"}, Parts: own(price.Usage{Input: 577, Output: 18})},
	} {
		rec := all[name]
		got, _ := relay(t, rec.parse(t, ``), rec.contentType, rec.body)
		equal(t, name+" has an id", got.ID != "", rec.api != Bedrock)
		want.ID, want.Model, want.Final = got.ID, got.Model, true
		equal(t, name, got, want)
	}
	for name, status := range map[string]int{"error-openai-400.json": 400, "error-anthropic-400.json": 400, "error-gemini-404.json": 404} {
		rec := all[name]
		equal(t, name, rec.api.Fault(status, rec.body), NoFault)
		equal(t, name, rec.parse(t, ``).SmallerCap(1000, status, rec.body), 0)
	}
}
