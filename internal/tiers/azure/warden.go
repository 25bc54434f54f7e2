package azure

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
)

// longestOrder bounds the wait for a keeper that answers calls and does not do as it is told.
const longestOrder = 5 * time.Minute

// An order goes to python/warden.py, which answers it with a report.
type order struct {
	Number int    `json:"number"`
	Do     string `json:"do"`
	Tree   int    `json:"tree"`
	FD     int    `json:"fd"`
}

// A report has times in seconds and sizes in bytes.
type report struct {
	CPU                              float64
	Memory, Peak, Disk, Tasks, Kills int64
	Answers                          int // the number of an order, if any
	Trees                            []treeReport
}

type treeReport struct {
	Tree          int
	CPU           float64
	Memory, Tasks int64
	Exit          *exitReport
}

type exitReport struct {
	Code    int // a signal's number is negative
	Seconds float64
	// Overdue says that the keeper killed it for its time.
	Overdue bool
}

func duration(seconds float64) time.Duration {
	const longest = 1 << 32
	return time.Duration(min(max(seconds, 0), longest) * float64(time.Second))
}

func (r report) usage() tiers.Usage {
	return tiers.Usage{CPU: duration(r.CPU), PeakMemory: r.Peak, Memory: r.Memory, MemoryKills: r.Kills, Disk: r.Disk, Tasks: r.Tasks}
}

// A warden is the worker's end of the stream for orders and reports.
type warden struct {
	session *keeper.Session
	stream  *keeper.Stream
	sending sync.Mutex

	mu      sync.Mutex
	latest  report
	counter int // of orders and trees
	waiting map[int]chan struct{}
	trees   map[int]*tree
}

func newWarden(session *keeper.Session, stream *keeper.Stream) *warden {
	w := &warden{session: session, stream: stream, waiting: map[int]chan struct{}{}, trees: map[int]*tree{}}
	go func() {
		for {
			var r report
			if _, err := stream.Receive(&r); err != nil {
				session.Lose(fmt.Errorf("its keeper stopped reporting: %w", err))
				return
			}
			w.hear(r)
		}
	}()
	return w
}

func (w *warden) hear(r report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r.CPU, r.Peak = max(r.CPU, w.latest.CPU), max(r.Peak, w.latest.Peak)
	w.latest = r
	for _, news := range r.Trees {
		if t := w.trees[news.Tree]; t != nil && t.hear(news) {
			delete(w.trees, news.Tree)
		}
	}
	if answered := w.waiting[r.Answers]; answered != nil {
		close(answered)
		delete(w.waiting, r.Answers)
	}
}

func (w *warden) last() report {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

// enrol numbers a tree, which then gets its reports until it is empty or dropped.
func (w *warden) enrol(t *tree) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counter++
	t.number, w.trees[w.counter] = w.counter, t
}

func (w *warden) drop(t *tree) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.trees, t.number)
}

// order returns when the keeper has done it. An error means that the sandbox is lost.
func (w *warden) order(o order) error {
	answered := make(chan struct{})
	w.mu.Lock()
	w.counter++
	o.Number, w.waiting[w.counter] = w.counter, answered
	w.mu.Unlock()

	patience := time.AfterFunc(longestOrder, func() { w.session.Lose(errors.New("its keeper does not answer")) })
	defer patience.Stop()
	w.sending.Lock()
	if err := w.stream.Send(o, nil); err != nil {
		w.session.Lose(err)
	}
	w.sending.Unlock()
	select {
	case <-answered:
		return nil
	case <-w.session.Done():
		return w.session.Err()
	}
}
