package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"sbx/internal/testbed"
	"sbx/jobs"
)

const (
	realKey = "sk-real-0f1e2d3c4b5a69788796"
	// At $1 and $10 for a million, a whole call costs a cent.
	promptTokens, replyTokens = 10, 999
	cent                      = jobs.USD(10_000)
)

// A vendor stands in for the paid providers, and keeps its own bill. A word in a
// prompt picks how it behaves.
type vendor struct {
	url string
	// release lets the calls that say "hold" end.
	release func()

	held chan struct{}
	mu   sync.Mutex
	bill jobs.Spend
	log  []vendorCall
}

type vendorCall struct {
	path, body string
	at         time.Time
}

// vendor starts one, and writes the providers file that names it once for each API.
func (w *world) vendor(more string) *vendor {
	v := &vendor{held: make(chan struct{})}
	v.release = sync.OnceFunc(func() { close(v.held) })
	server := httptest.NewServer(v)
	w.Cleanup(server.Close)
	w.Cleanup(v.release)
	v.url = server.URL
	text := "providers:\n"
	for api, path := range map[string]string{"openai": "/v1", "anthropic": "", "gemini": "", "bedrock": ""} {
		text += fmt.Sprintf("- {name: %s, api: %s, base_url: %q, key_env: REAL_KEY, prices: {m: {input_mtok: 1, output_mtok: 10}}, %s}\n", api, api, v.url+path, more)
	}
	w.write("providers.yaml", text)
	w.env = append(w.env, "REAL_KEY="+realKey)
	return v
}

func (v *vendor) billed() jobs.Spend {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.bill
}

func (v *vendor) calls() []vendorCall {
	v.mu.Lock()
	defer v.mu.Unlock()
	return append([]vendorCall(nil), v.log...)
}

var (
	outputCap = regexp.MustCompile(`"max_?(?i:completion_|output_?)?[tT]okens": ?(\d+)`)
	asked     = regexp.MustCompile(`status (\d+)`)
)

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body, path := string(data), r.URL.Path
	v.mu.Lock()
	v.log = append(v.log, vendorCall{path, body, time.Now()})
	v.mu.Unlock()
	key := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"))
	limit := replyTokens
	if match := outputCap.FindStringSubmatch(body); match != nil {
		limit, _ = strconv.Atoi(match[1])
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Request-Id", key) // a careless vendor, which says the key wherever it can
	status, message := 0, "the key was "+key
	switch match := asked.FindStringSubmatch(body); {
	case match != nil:
		status, _ = strconv.Atoi(match[1])
		w.Header().Set("Location", "/elsewhere")
	case key != realKey:
		status = http.StatusUnauthorized
	case strings.Contains(body, "newer model") && strings.Contains(body, `"max_tokens"`):
		status, message = http.StatusBadRequest, "Unsupported parameter: 'max_tokens' is not supported with this model."
	case limit > 16384:
		status, message = http.StatusBadRequest, fmt.Sprintf("max_tokens is too large: %d. This model supports at most 16384 completion tokens.", limit)
	}
	if status != 0 {
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(job{"error": job{"message": message}})
		return
	}

	out := min(limit, replyTokens)
	if strings.HasSuffix(path, "/embeddings") {
		out = 0
	}
	v.mu.Lock()
	v.bill = v.bill.Plus(jobs.Spend{CostUSD: jobs.USD(promptTokens + 10*out), Tokens: int64(promptTokens + out)})
	v.mu.Unlock()
	events := replyOf(path, body, "hello "+key, out)
	if len(events) > 1 {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	for i, event := range events {
		if last := i == len(events)-1; strings.Contains(body, "hold") && (i == 1 || last) {
			<-v.held
		} else if strings.Contains(body, "break") && i == 1 {
			panic(http.ErrAbortHandler)
		} else if strings.Contains(body, "stop early") && i == 1 {
			return
		}
		_, _ = io.WriteString(w, event)
		_ = http.NewResponseController(w).Flush()
	}
}

// replyOf returns one document, or the events of a stream.
func replyOf(path, body, text string, out int) (events []string) {
	stream := strings.Contains(strings.ReplaceAll(body, " ", ""), `"stream":true`) || strings.Contains(path, ":stream")
	add := func(name, format string, args ...any) {
		data := fmt.Sprintf(format, args...)
		if name != "" && stream {
			data = fmt.Sprintf("event: %s\ndata: {\"type\":%q,%s\n\n", name, name, data[1:])
		} else if stream {
			data = "data: " + data + "\n\n"
		}
		events = append(events, data)
	}
	const in = promptTokens
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		finish := map[bool]string{true: "length", false: "stop"}[out < replyTokens]
		usage := fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, in, out, in+out)
		if strings.Contains(body, "no usage") {
			usage = "null"
		}
		if !stream {
			add("", `{"id":"c","model":"m-1","choices":[{"index":0,"finish_reason":%q,"message":{"role":"assistant","content":%q}}],"usage":%s}`, finish, text, usage)
			break
		}
		add("", `{"id":"c","model":"m-1","choices":[{"index":0,"delta":{"content":%q}}]}`, text)
		add("", `{"id":"c","model":"m-1","choices":[{"index":0,"delta":{"content":""},"finish_reason":%q}]}`, finish)
		if strings.Contains(body, `"include_usage":true`) {
			add("", `{"id":"c","model":"m-1","choices":[],"usage":%s}`, usage)
		}
		add("", "[DONE]")
	case strings.HasSuffix(path, "/responses"):
		response := fmt.Sprintf(`{"id":"resp_1","object":"response","status":"completed","model":"m","output":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":%q}]}],"usage":{"input_tokens":%d,"output_tokens":%d}}`, text, in, out)
		if !stream {
			return []string{response}
		}
		add("response.output_text.delta", `{"delta":%q}`, text)
		add("response.completed", `{"response":%s}`, response)
	case strings.HasSuffix(path, "/embeddings"):
		add("", `{"object":"list","model":"m","data":[{"index":0,"embedding":"AACAPw=="}],"usage":{"prompt_tokens":%d,"total_tokens":%d}}`, in, in)
	case strings.HasSuffix(path, "/messages"):
		const message = `{"id":"msg_1","type":"message","role":"assistant","model":"m","content":[%s],"usage":{"input_tokens":%d,"output_tokens":%d}}`
		if strings.Contains(body, `"tools"`) && !strings.Contains(body, "tool_result") {
			reply := fmt.Sprintf(message, `{"type":"tool_use","id":"t","name":"greet","input":{}}`, in, out)
			return []string{`{"stop_reason":"tool_use",` + reply[1:]}
		} else if !stream {
			return []string{fmt.Sprintf(message, fmt.Sprintf(`{"type":"text","text":%q}`, text), in, out)}
		}
		add("message_start", `{"message":`+message+`}`, "", in, 1)
		add("content_block_start", `{"index":0,"content_block":{"type":"text","text":""}}`)
		add("content_block_delta", `{"index":0,"delta":{"type":"text_delta","text":%q}}`, text)
		add("content_block_stop", `{"index":0}`)
		add("message_delta", `{"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":%d}}`, out)
		add("message_stop", `{"done":true}`)
	case strings.HasSuffix(path, "/converse"):
		add("", `{"output":{"message":{"role":"assistant","content":[{"text":%q}]}},"stopReason":"end_turn","usage":{"inputTokens":%d,"outputTokens":%d,"totalTokens":%d}}`, text, in, out, in+out)
	default:
		const chunk = `{"candidates":[{"content":{"role":"model","parts":[{"text":%q}]}%s}],"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d}}`
		if stream {
			add("", chunk, "", "", in, 1)
		}
		add("", chunk, text, `,"finishReason":"STOP"`, in, out)
	}
	return events
}

// withClients puts Python 3.13 and the stock clients of `make clients` on PATH.
func (w *world) withClients() (nodePath string) {
	w.Helper()
	dir, err := filepath.Abs("../bin/clients")
	must(w.T, err)
	if _, err := os.Stat(dir + "/lib/node_modules/openai"); err != nil {
		testbed.Without(w.T, "this test needs `make clients`")
	}
	w.needPrograms("node", "npm", "curl", "git")
	w.env = append(w.env, "PATH="+w.tools+":"+dir+"/bin:"+systemPath)
	return dir + "/lib/node_modules"
}

func (w *world) testdata(file string) string {
	w.Helper()
	text, err := os.ReadFile("testdata/" + file)
	must(w.T, err)
	return string(text)
}

// agent returns a job that runs a program of testdata, and may call every provider.
func (w *world) agent(file string, limits job, args ...string) job {
	w.Helper()
	program := map[string]string{".py": "python3", ".js": "node"}[filepath.Ext(file)]
	j := calling(limits, "")
	delete(j, "shell")
	j["command"], j["files"] = append([]string{program, file}, args...), job{file: w.testdata(file)}
	return j
}

// calling returns a job with a shell function: chat PROMPT [MORE JSON] prints a reply and its status.
func calling(limits job, shell string) job {
	const chat = `chat() { curl -sN -w ' %{http_code}\n' "$OPENAI_BASE_URL/chat/completions" -d "{\"model\":\"${MODEL:-m}\",\"messages\":[{\"role\":\"user\",\"content\":\"$1\"}]${2-,\"max_tokens\":999}}"; }; `
	all := job{"timeout_seconds": 600, "max_cpu_seconds": 600}
	for key, value := range limits {
		all[key] = value
	}
	return job{"shell": chat + shell, "capability": job{"model_providers": []string{"openai", "anthropic", "gemini", "bedrock"}, "resource_limits": all}}
}
