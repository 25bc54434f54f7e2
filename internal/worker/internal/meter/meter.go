// Package meter stands between a job and its model providers. It lets a call
// through only once the most that it can cost is reserved, adds the real key, and
// settles on what the reply says that it used.
package meter

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/purse"
)

// Config describes the meter of one attempt.
type Config struct {
	Purse *purse.Purse
	Trail *audit.Trail
	// Admit may refuse a call to a provider with an *egress.Refusal.
	Admit func(*Upstream) error
	// Turn returns how long a call must wait, so that those to a provider are a gap apart.
	Turn func(ctx context.Context, provider string, gap time.Duration) (time.Duration, error)
	// Counted is called with what each call was charged.
	Counted func(context.Context, purse.Line)
}

// Meter is safe for concurrent use.
type Meter struct {
	Config
	ctx    context.Context
	bodies *semaphore.Weighted

	mu       sync.Mutex
	findings Findings
	troubled time.Time           // when the trouble was noted
	flying   map[*call]time.Time // when its client hung up, if it has
	landed   chan struct{}       // closed when a call next ends
	stored   map[string]int64    // the tokens of each response, and of all reasoning, that a later call can build on
	longest  map[string]int64    // by model: an output cap that the provider is known to take
	strict   map[string]int64    // the models that refuse max_tokens
}

// Findings are what bears on a job's verdict.
type Findings struct {
	// Trouble is set if the last call failed for a reason that is not the job's.
	Trouble *Trouble
	// Starved is set if a reply was cut short for charges that are not the attempt's doing.
	Starved bool
	// Hindered, if set, says how sbx itself kept a call from going out.
	Hindered string
	// Paced and Queued are how long calls waited for requests_per_min, and for each other, added up.
	Paced, Queued time.Duration
}

// Trouble is a fault of a provider, or of how it is set up.
type Trouble struct {
	Message, Hint string
	// Passing is set if another attempt may fare better.
	Passing bool
}

func (t *Trouble) Error() string { return t.Message }

// ErrorHint says what to change.
func (t *Trouble) ErrorHint() string { return t.Hint }

// New returns a meter. A call goes on when its client hangs up, so that its usage
// can be read, and ends with ctx.
func New(ctx context.Context, config Config) *Meter {
	return &Meter{
		Config: config, ctx: ctx, bodies: semaphore.NewWeighted(4 * largestBody),
		flying: map[*call]time.Time{}, landed: make(chan struct{}), stored: map[string]int64{}, longest: map[string]int64{}, strict: map[string]int64{},
	}
}

// Handler serves a provider's API under a path that stands for its base_url.
func (m *Meter) Handler(upstream *Upstream, base string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(&call{Meter: m, to: upstream, w: w, r: r, start: time.Now()}).serve(base)
	})
}

// Findings returns them as of now.
func (m *Meter) Findings() Findings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.findings
}

func (m *Meter) note(change func(*Findings)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.findings)
}

// mostRemembered bounds the responses and the models that a meter knows of.
const mostRemembered = 100_000

func (m *Meter) remember(table map[string]int64, key string, value int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(table) < mostRemembered && len(key) <= 2*purse.LongestName {
		table[key] = value
	}
}

func (m *Meter) recall(table map[string]int64, key string) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return table[key]
}

// noteTrouble sets it, or with nil clears any that came before the call began.
func (c *call) noteTrouble(trouble *Trouble) {
	c.note(func(f *Findings) {
		if trouble != nil {
			f.Trouble, c.troubled = trouble, time.Now()
		} else if c.start.After(c.troubled) {
			f.Trouble = nil
		}
	})
}

func (c *call) fly() (land func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flying[c] = time.Time{}
	stop := context.AfterFunc(c.r.Context(), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if _, still := c.flying[c]; still {
			c.flying[c] = time.Now()
		}
	})
	return func() {
		stop()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.flying, c)
		close(c.landed)
		c.landed = make(chan struct{})
	}
}

// noteGivingUp is for a call whose client stopped waiting for room.
func (m *Meter) noteGivingUp() {
	m.note(func(f *Findings) {
		for _, hungUp := range m.flying {
			// At a job's end, all of its clients hang up at once.
			if !hungUp.IsZero() && time.Since(hungUp) > time.Second {
				f.Hindered = "a call that the provider left unanswered held what was left of its cap"
			}
		}
	})
}

// tokensOf returns the size of a response that this attempt has had. A client can
// name one a moment before its call is settled.
func (m *Meter) tokensOf(ctx context.Context, key string) (tokens int64, known bool) {
	for {
		m.mu.Lock()
		tokens, known = m.stored[key]
		flying, landed := len(m.flying), m.landed
		m.mu.Unlock()
		if known || flying == 0 {
			return tokens, known
		}
		select {
		case <-landed:
		case <-ctx.Done():
			return 0, false
		}
	}
}
