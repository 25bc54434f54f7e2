// Package pace spaces calls out evenly. That keeps them within a rate over any
// span of time, and needs no state that is worth storing.
package pace

import (
	"sync"
	"time"
)

// A Book hands out turns. The zero value is ready, and it is safe for concurrent use.
type Book struct {
	mu   sync.Mutex
	next map[string]time.Time
}

// Turn takes the next turn under a name, keeps the gap after it free, up to a
// minute, and returns how long it is until then.
func (b *Book) Turn(name string, gap time.Duration) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = map[string]time.Time{}
	}
	now := time.Now()
	wait := max(b.next[name].Sub(now), 0)
	b.next[name] = now.Add(wait + min(max(gap, 0), time.Minute))
	return wait
}
