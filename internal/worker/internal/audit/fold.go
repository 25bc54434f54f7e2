package audit

import (
	"math"
	"sync"
	"time"

	"sbx/jobs"
)

// Within a window, so many like events are emitted one by one, and the rest as a
// count at its end. A window in which that happened is followed by a longer one.
const (
	singly         = 5
	shortestWindow = 5 * time.Second
	longestWindow  = 10 * time.Minute
)

// summed are the details that a count adds up.
var summed = []string{"tokens", "input_tokens", "output_tokens", "cost_usd"}

type likeness struct {
	category       jobs.Category
	action, target string
	reason         any
	allowed        bool
}

type fold struct {
	seen    int
	pending *jobs.Event
}

// folds keeps a flood of one sandbox's events out of the log.
type folds struct {
	mu     sync.Mutex
	known  map[likeness]*fold
	order  []*fold
	kinds  map[bool]int // how many are known, of those allowed and of those refused
	window time.Duration
	timer  *time.Timer
}

func (f *folds) add(e jobs.Event, emit func(jobs.Event)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known == nil {
		f.known, f.kinds = map[likeness]*fold{}, map[bool]int{}
		f.timer = time.AfterFunc(max(f.window, shortestWindow), func() { f.flush(emit) })
	}
	like, seen := likeness{e.Category, e.Action, e.Target, e.Details["reason"], e.Allowed}, 0
	if f.known[like] == nil && f.kinds[e.Allowed] >= mostKept {
		like.target, like.reason, seen = others, tooMany, singly
		e.Target, e.Details["reason"] = others, tooMany
	}
	known := f.known[like]
	if known == nil {
		known = &fold{seen: seen}
		f.known[like], f.order = known, append(f.order, known)
		f.kinds[e.Allowed]++
	}
	switch known.seen++; {
	case known.seen <= singly:
		emit(e)
	case known.pending == nil:
		known.pending = &e
	default:
		known.pending.Count += e.Count
		for _, key := range summed {
			if more, ok := e.Details[key].(float64); ok {
				sum, _ := known.pending.Details[key].(float64)
				known.pending.Details[key] = math.Round((sum+more)*1e9) / 1e9
			}
		}
	}
}

func (f *folds) flush(emit func(jobs.Event)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known == nil {
		return
	}
	f.timer.Stop()
	next := shortestWindow
	for _, known := range f.order {
		if known.pending != nil {
			emit(*known.pending)
			next = min(2*max(f.window, shortestWindow), longestWindow)
		}
	}
	f.known, f.order, f.window = nil, nil, next
}
