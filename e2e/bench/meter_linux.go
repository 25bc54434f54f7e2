package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"

	"sbx/jobs"
)

// The tokens of each call, and the pause within its reply and before the next.
const (
	inputTokens, outputTokens = 300, 2
	breath                    = 2 * time.Millisecond
)

// vendor stands in for a paid provider, and streams a short reply at once.
func vendor(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "text/event-stream")
	event := func(rest string) {
		_, _ = fmt.Fprintf(w, "data: {\"id\":\"1\",\"object\":\"chat.completion.chunk\",\"model\":\"bench\",%s}\n\n", rest)
		_ = http.NewResponseController(w).Flush()
	}
	event(`"choices":[{"index":0,"delta":{"content":"Hello"}}]`)
	time.Sleep(breath)
	event(`"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]`)
	event(fmt.Sprintf(`"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}`, inputTokens, outputTokens))
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}

// relay copies each connection to an address, until the listener is closed.
func relay(listener net.Listener, address string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", address)
		if err != nil {
			_ = near.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
			go func() {
				_, _ = io.Copy(ends[0], ends[1])
				_ = ends[0].Close()
			}()
		}
	}
}

// playCaller makes so many streamed calls, and prints the median of the seconds until the first byte of a reply's body.
func playCaller(args []string) error {
	calls, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	body := `{"model":"bench","stream":true,"max_tokens":256,"messages":[{"role":"user","content":"` + strings.Repeat("word ", inputTokens) + `"}]}`
	median, err := medianOf(calls, func() (float64, error) {
		time.Sleep(breath)
		start := time.Now()
		reply, err := http.Post(os.Getenv("OPENAI_BASE_URL")+"/chat/completions", "application/json", strings.NewReader(body))
		if err != nil {
			return 0, err
		}
		defer reply.Body.Close()
		_, err = io.ReadFull(reply.Body, make([]byte, 1))
		took := time.Since(start)
		if rest, broken := io.ReadAll(reply.Body); err != nil || broken != nil || reply.StatusCode != http.StatusOK {
			return 0, errors.Join(err, broken, fmt.Errorf("%s: %s", reply.Status, rest))
		}
		return took.Seconds(), nil
	})()
	fmt.Println(median)
	return err
}

func (b *bench) meteredCall() ([]row, error) {
	upstream := httptest.NewServer(http.HandlerFunc(vendor))
	defer upstream.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	go relay(listener, upstream.Listener.Addr().String())

	calls := b.size(400)
	self, err := os.Executable()
	err = errors.Join(err,
		b.write("providers.yaml", fmt.Sprintf("providers: [{name: bench, api: openai, base_url: %q, prices: {bench: {input_mtok: 1, output_mtok: 4}}}]\n", upstream.URL+"/v1")),
		b.write("calls.yaml", fmt.Sprintf(`capability: {model_providers: [bench], resource_limits: {max_cost_usd: 5, max_tokens: 1000000, timeout_seconds: 300}}
jobs: [{command: [./caller, caller, "%d"], upload: [{from: %q, to: caller}]}]
`, calls, self)))
	if err != nil {
		return nil, err
	}
	metered := func() (float64, error) {
		var result jobs.Result
		line, err := b.output(b.sbx, "submit", "--providers", "providers.yaml", "--results", "-", "calls.yaml")
		if err = errors.Join(err, json.Unmarshal([]byte(line), &result)); err != nil {
			return 0, err
		} else if want := int64(calls * (inputTokens + outputTokens)); result.Usage.TokensUsed != want {
			return 0, fmt.Errorf("the meter counted %d tokens in place of %d", result.Usage.TokensUsed, want)
		}
		return strconv.ParseFloat(strings.TrimSpace(result.Stdout), 64)
	}
	relayed := func() (float64, error) {
		text, err := b.output("env", "OPENAI_BASE_URL=http://"+listener.Addr().String()+"/v1", self, "caller", strconv.Itoa(calls))
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(text, 64)
	}
	all, err := b.alternate(b.rounds, rested(metered), rested(relayed))
	if err != nil {
		return nil, err
	}
	r := ratio("first byte of a model's reply, later by", milliseconds, all[0], "TCP relay", all[1], target{most: 0.001})
	r.result, r.unit = all[0].against(all[1], func(own, theirs float64) float64 { return own - theirs }), milliseconds
	return []row{r}, nil
}
