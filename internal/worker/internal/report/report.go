// Package report takes in the usage that a job states itself, by HTTP or as a
// NATS client, and that others state for it.
package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"

	"sbx/internal/price"
	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/purse"
	"sbx/jobs"
)

const (
	// largest bounds a report, in bytes.
	largest = 16 << 10
	// mostIDs bounds those that are remembered. A later one counts each time.
	mostIDs = 100_000

	mostTokens  = 1e15
	mostDollars = 1e9

	formatHint = `send JSON such as {"tokens": 350, "cost_usd": 0.0035}, or {"model": "gpt-4o", "input_tokens": 300, "output_tokens": 50}`
)

// Desk is where one attempt's reports arrive. It is safe for concurrent use.
type Desk struct {
	Subject string
	Purse   *purse.Purse
	Trail   *audit.Trail
	Price   func(model string) (*price.Model, bool)
	// Counted is called with each report from inside the sandbox that was counted.
	Counted func(purse.Line)

	mu   sync.Mutex
	seen map[[16]byte]bool
}

// A report may have other keys too: to refuse it for those would lose what it does say.
type report struct {
	Tokens       *float64 `json:"tokens"`
	CostUSD      *float64 `json:"cost_usd"`
	InputTokens  *float64 `json:"input_tokens"`
	OutputTokens *float64 `json:"output_tokens"`
	CachedTokens *float64 `json:"cache_read_tokens"`

	Model string          `json:"model"`
	ID    json.RawMessage `json:"id"`
	Extra bool            `json:"extra"`
}

func parse(data []byte) (r report, line purse.Line, _ error) {
	if len(data) > largest {
		return r, line, fmt.Errorf("it is larger than %d bytes", largest)
	}
	if err := json.Unmarshal(data, &r); err != nil {
		if wrong := (*json.UnmarshalTypeError)(nil); errors.As(err, &wrong) && wrong.Field != "" {
			return r, line, fmt.Errorf("%s has the wrong type or size", wrong.Field)
		}
		return r, line, errors.New("it is not a JSON object")
	}
	if cmp.Or(r.Tokens, r.CostUSD, r.InputTokens, r.OutputTokens) == nil {
		return r, line, errors.New("it has none of tokens, cost_usd, input_tokens and output_tokens")
	}
	line = purse.Line{Charge: jobs.Charge{Source: jobs.Reported, Model: r.Model, Calls: 1}, Extra: r.Extra}
	for _, count := range []struct {
		key  string
		from *float64
		to   *int64
	}{
		{"tokens", r.Tokens, &line.Tokens}, {"input_tokens", r.InputTokens, &line.InputTokens},
		{"output_tokens", r.OutputTokens, &line.OutputTokens}, {"cache_read_tokens", r.CachedTokens, &line.CacheReadTokens},
	} {
		if count.from == nil {
			continue
		} else if n := *count.from; n < 0 || n != math.Trunc(n) {
			return r, line, fmt.Errorf("%s must be a whole number, and not negative", count.key)
		}
		*count.to = int64(min(*count.from, mostTokens))
	}
	line.Tokens = max(line.Tokens, line.InputTokens+line.OutputTokens)
	if r.CostUSD != nil && *r.CostUSD < 0 {
		return r, line, errors.New("cost_usd must not be negative")
	} else if r.CostUSD != nil {
		line.Cost = price.Nano(math.Round(min(*r.CostUSD, 2*mostDollars) * 1e9))
	}
	return r, line, nil
}

// take counts a report, and returns the answer to it.
func (d *Desk) take(data []byte, inside bool) (answer []byte, ok bool) {
	r, line, err := parse(data)
	if err != nil {
		return d.refuse("a report was not counted: "+err.Error(), formatHint), false
	}
	if d.repeated(r.ID) {
		return []byte(`{"ok":true,"repeated":true}`), true
	}
	answer, ok = []byte(`{"ok":true}`), true
	if r.CostUSD == nil && r.Model != "" {
		if model, priced := d.Price(r.Model); priced { // tokens that it does not split count as the dearer kind
			line.Cost = model.Cost(price.Usage{Input: line.InputTokens, CacheRead: line.CacheReadTokens, Output: line.Tokens - line.InputTokens})
		} else {
			answer, ok = d.refuse(fmt.Sprintf("only a report's tokens were counted, since the model %.100q has no price", r.Model),
				"report its cost_usd, or give its prices in the worker's --providers file"), false
		}
	}
	if d.Purse.Report(line); inside {
		d.Counted(line)
	}
	return answer, ok
}

func (d *Desk) refuse(reason, hint string) []byte {
	d.Trail.Refuse(jobs.OnUsage, d.Subject, reason, hint)
	answer, _ := json.Marshal(map[string]string{"error": reason, "hint": hint}) // text cannot fail
	return answer
}

func (d *Desk) repeated(id json.RawMessage) bool {
	if text := string(id); text == "" || text == "null" || text == `""` {
		return false
	}
	sum := sha256.Sum256(id)
	key := [16]byte(sum[:])
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen == nil {
		d.seen = map[[16]byte]bool{}
	}
	seen := d.seen[key]
	if len(d.seen) < mostIDs {
		d.seen[key] = true
	}
	return seen
}

// Hear takes a report from outside the sandbox, and returns the answer.
func (d *Desk) Hear(data []byte) []byte {
	answer, _ := d.take(data, false)
	return answer
}

// ServeHTTP takes the report in a POST.
func (d *Desk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "sbx: POST a report here; there is nothing to read", http.StatusMethodNotAllowed)
		return
	}
	data, _ := io.ReadAll(io.LimitReader(r.Body, largest+1)) // a part of one is no JSON
	answer, ok := d.take(data, true)
	if w.Header().Set("Content-Type", "application/json"); !ok {
		w.WriteHeader(http.StatusBadRequest)
	}
	_, _ = w.Write(answer) // it is counted whether or not the job listens
}
