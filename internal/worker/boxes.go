package worker

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"sbx/internal/api"
	"sbx/internal/fit"
	"sbx/jobs"
)

// remembered is how long a worker keeps the end of a sandbox, if no scheduler asks.
const remembered = time.Hour

// boxes are the persistent sandboxes of a worker.
type boxes struct {
	mu      sync.Mutex
	byID    map[string]*box
	closing bool
}

func (s *boxes) all() []*box {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.byID))
}

func (s *boxes) find(id string) (*box, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.byID[id]; b != nil {
		return b, nil
	}
	return nil, api.NewFault(http.StatusNotFound, api.CodeNoSandbox, "its worker does not know it", "")
}

// add takes a box in, unless an earlier one has its id or the worker is closing.
func (s *boxes) add(b *box) (earlier *box, closing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier = s.byID[b.base.JobID]; earlier == nil && !s.closing {
		s.byID[b.base.JobID] = b
	}
	return earlier, s.closing
}

func (s *boxes) forget(b *box) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[b.base.JobID] == b {
		delete(s.byID, b.base.JobID)
	}
}

// count returns how many are live, and how many it knows of. It forgets those that ended long ago.
func (s *boxes) count() (live, known int) {
	for _, b := range s.all() {
		b.mu.Lock()
		status, ended := b.about.Status, b.about.EndedAt
		b.mu.Unlock()
		if known++; status.Live() {
			live++
		} else if !ended.IsZero() && time.Since(ended) > remembered {
			s.forget(b)
		}
	}
	return live, known
}

// createBox makes one, or returns the one that an earlier request has made.
func (w *worker) createBox(ctx context.Context, id, creator string, spec api.Placement) (*box, error) {
	b, needs := w.newBox(id, creator, spec), fit.WithoutTools(spec.Toolbox, fit.Needs(spec.Job()))
	b.changing.Lock()
	defer b.changing.Unlock()
	earlier, closing := w.boxes.add(b)
	if earlier != nil {
		earlier.changing.Lock()
		made := earlier.view().Status != ""
		earlier.changing.Unlock()
		if made {
			return earlier, nil
		}
		return w.createBox(ctx, id, creator, spec)
	}
	if closing || w.draining() || !fit.Meets(w.offer(), needs) || !w.lend(needs.MemoryMB) {
		w.boxes.forget(b)
		return nil, api.NewFault(http.StatusTooManyRequests, api.CodeNoRoom, fmt.Sprintf("%s has no room for %d MB", w.name, needs.MemoryMB), "")
	}
	if err := b.start(ctx, spec.Start); err != nil {
		if w.boxes.forget(b); b.view().Status == "" {
			w.lend(-needs.MemoryMB)
		}
		return nil, err
	}
	b.base.trail.Note(jobs.Event{Category: jobs.AboutSandbox, Action: "created", Target: spec.Name, User: creator, Allowed: true, Details: map[string]any{
		"tier": spec.Capability.Tier, "image": spec.Capability.Image, "from": spec.From,
	}})
	w.announcer.Now()
	return b, nil
}

// drain waits for the commands that are running.
func (s *boxes) drain(ctx context.Context) {
	for ctx.Err() == nil && slices.ContainsFunc(s.all(), func(b *box) bool { return b.view().Running > 0 }) {
		time.Sleep(pollInterval)
	}
}

// close ends them all, and takes no more.
func (s *boxes) close() {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	var ending sync.WaitGroup
	for _, b := range s.all() {
		ending.Go(func() {
			b.changing.Lock()
			defer b.changing.Unlock()
			b.finish(jobs.SandboxLost, "its worker was stopped", "")
		})
	}
	ending.Wait()
}
