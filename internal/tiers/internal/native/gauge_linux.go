package native

import (
	"sync"
	"time"
)

const (
	// A costly measurement gets a tenth of a core, but is not put off for long.
	gaugeDuty     = 10
	longestUnread = 500 * time.Millisecond
	// quickRead is how long a reader waits for a fresh figure.
	quickRead = 5 * time.Millisecond
)

// A gauge takes a measurement that may be slow without holding up its reader.
type gauge struct {
	mu    sync.Mutex
	value int64
	done  chan struct{} // of the last measurement; nil before the first
	next  time.Time     // zero while one is under way
}

// read starts a measurement if one is due, and returns the latest figure.
func (g *gauge) read(measure func() int64) int64 {
	if done := g.begin(measure); done != nil {
		select {
		case <-done:
		case <-time.After(quickRead):
		}
	}
	return g.last()
}

func (g *gauge) last() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.value
}

func (g *gauge) begin(measure func() int64) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	start := time.Now()
	if g.done != nil && (g.next.IsZero() || start.Before(g.next)) {
		return nil
	}
	done := make(chan struct{})
	g.done, g.next = done, time.Time{}
	go func() {
		defer close(done)
		value := measure()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.value, g.next = value, time.Now().Add(min((gaugeDuty-1)*time.Since(start), longestUnread))
	}()
	return done
}

// hasten makes the next measurement due, unless one is under way.
func (g *gauge) hasten() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.next.IsZero() {
		g.next = time.Now()
	}
}

func (g *gauge) wait() {
	g.mu.Lock()
	done := g.done
	g.mu.Unlock()
	if done != nil {
		<-done
	}
}
