package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
)

const (
	// spareLife is how long a spare waits for a job, and how soon one job must
	// follow another of its kind for there to be spares.
	spareLife = 3 * time.Second
	mostKinds = 256
)

// A stock makes sandboxes ahead of jobs that come in quick succession, so that no
// slot waits for one. A spare has run nothing, and goes to one job. A nil stock has none.
type stock struct {
	ctx  context.Context // of the spares' making
	stop func()
	log  *slog.Logger
	most int
	// roomFor reports whether the worker has so much memory free.
	roomFor func(memoryMB int64) bool
	work    sync.WaitGroup

	mu     sync.Mutex
	spares []*spare             // oldest first
	asked  map[string]time.Time // by kind
}

// A spare has its sandbox, or nil, once it is ready.
type spare struct {
	kind         string
	ready, taken chan struct{}
	sandbox      tiers.Sandbox
}

// A maker makes a sandbox, and holds what that needs until release is called.
type maker func(context.Context) (_ tiers.Sandbox, release func(), _ error)

func newStock(most int, roomFor func(int64) bool, log *slog.Logger) *stock {
	s := &stock{most: most, roomFor: roomFor, log: log, asked: map[string]time.Time{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// kindOf returns what is equal for specs that give the same sandbox. It is empty for
// one that depends on the moment: on the host's folders, or on another sandbox. So it
// is for one that costs money while it waits.
func kindOf(spec tiers.Spec) string {
	if spec.Capability.Tier == capability.TierAzure || spec.Caller != nil || spec.Handover != nil || len(spec.Capability.Filesystem.Mounts) > 0 {
		return ""
	}
	provided := len(spec.Provided) // a worker has one set of files
	spec.Provided = nil
	text, err := json.Marshal(spec)
	if err != nil {
		return ""
	}
	return fmt.Sprint(provided, string(text))
}

// take returns a spare for a spec, or nil. The caller holds its image. If more such
// jobs are waiting, it has another made.
func (s *stock) take(ctx context.Context, spec tiers.Spec, waiting int, another maker) tiers.Sandbox {
	if s == nil {
		return nil
	}
	kind := kindOf(spec)
	if kind == "" {
		return nil
	}
	if limits := spec.Capability.Limits; !s.roomFor(cmp.Or(limits.ReserveMemoryMB, limits.MaxMemoryMB)) {
		waiting = 0
	}
	mine := s.swap(kind, waiting, another)
	if mine == nil {
		return nil
	}
	select {
	case <-mine.ready:
		close(mine.taken)
		return mine.sandbox
	case <-ctx.Done():
		s.work.Go(func() {
			<-mine.ready
			s.discard(mine)
		})
		return nil
	}
}

// swap removes the oldest spare of a kind, if any, and begins the next if that is worth it.
func (s *stock) swap(kind string, waiting int, another maker) (mine *spare) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.spares, func(p *spare) bool { return p.kind == kind }); i >= 0 {
		mine = s.spares[i]
		s.spares = slices.Delete(s.spares, i, i+1)
	}
	if len(s.spares) < min(s.most, waiting) && time.Since(s.asked[kind]) < spareLife {
		next := &spare{kind: kind, ready: make(chan struct{}), taken: make(chan struct{})}
		s.spares = append(s.spares, next)
		s.work.Go(func() { s.keep(next, another) })
	}
	if len(s.asked) == mostKinds {
		clear(s.asked)
	}
	s.asked[kind] = time.Now()
	return mine
}

// keep makes a spare, and returns when that is taken or gone.
func (s *stock) keep(p *spare, build maker) {
	sandbox, release, err := build(s.ctx)
	if err == nil { // or else the job makes its own, and meets the fault itself
		p.sandbox = sandbox
		defer release()
	}
	close(p.ready)
	select {
	case <-p.taken:
		return
	case <-time.After(spareLife):
	case <-s.ctx.Done():
	}
	s.mu.Lock()
	before := len(s.spares)
	s.spares = slices.DeleteFunc(s.spares, func(other *spare) bool { return other == p })
	unwanted := len(s.spares) < before
	s.mu.Unlock()
	if unwanted {
		s.discard(p)
	}
	<-p.taken
}

func (s *stock) discard(p *spare) {
	defer close(p.taken)
	if p.sandbox == nil {
		return
	}
	if err := p.sandbox.Close(); err != nil {
		s.log.Warn("cannot remove a sandbox", "error", err)
	}
}

// close removes the spares. No job may be starting.
func (s *stock) close() {
	s.stop()
	s.work.Wait()
}
