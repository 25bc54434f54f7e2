package queue

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/internal/access"
	"sbx/jobs"
)

// Who is alive is not stored. Each process says so every beat, and each
// scheduler times the silence by its own clock.
const (
	beat = time.Second
	// longestAbsence is the silence after which a process counts as gone.
	longestAbsence = 5 * time.Second
	// rollCallWait is how long a new roster waits for the answers to its roll call.
	rollCallWait = 150 * time.Millisecond

	subjectWorkerHere    = "sbx.here.worker"
	subjectSchedulerHere = "sbx.here.scheduler"
	subjectRollCall      = "sbx.rollcall"
)

// Peer is a live scheduler, as it describes itself.
type Peer struct {
	Name      string          `json:"name"`
	StartedAt time.Time       `json:"started_at"`
	API       access.Endpoint `json:"api"`
	// Faults says, by batch, why it cannot drive that just now.
	Faults map[string]string `json:"faults,omitempty"`
}

type notice[T any] struct {
	Format  int    `json:"format"`
	Name    string `json:"name"`
	Leaving bool   `json:"leaving,omitempty"`
	About   T      `json:"about"`
}

// An Announcer keeps a process on every roster.
type Announcer struct {
	now  signal
	stop func()
}

// AnnounceWorker announces a worker, as describe returns it each time.
func (q *Queue) AnnounceWorker(describe func() jobs.Worker) (*Announcer, error) {
	return announce(q, subjectWorkerHere, describe().Name, describe)
}

// AnnounceScheduler is the same for a scheduler.
func (q *Queue) AnnounceScheduler(describe func() Peer) (*Announcer, error) {
	return announce(q, subjectSchedulerHere, describe().Name, describe)
}

func announce[T any](q *Queue, subject, name string, describe func() T) (*Announcer, error) {
	a := &Announcer{now: newSignal()}
	sub, err := q.nc.Subscribe(subjectRollCall, func(*nats.Msg) { a.now.raise() })
	if err != nil {
		return nil, err
	}
	say := func(leaving bool) {
		data, _ := json.Marshal(notice[T]{formatVersion, name, leaving, describe()}) // plain fields cannot fail
		q.hint(subject, string(data))
	}
	connected := q.nc.StatusChanged(nats.CONNECTED)
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			say(false)
			select {
			case <-time.After(beat):
			case <-a.now:
			case _, open := <-connected:
				if !open {
					connected = nil
				}
			case <-quit:
				return
			}
		}
	}()
	a.stop = func() {
		close(quit)
		<-done
		_ = sub.Unsubscribe()
		say(true)
	}
	return a, nil
}

// Now announces a change ahead of the next beat.
func (a *Announcer) Now() { a.now.raise() }

// Close takes the process off the rosters.
func (a *Announcer) Close() { a.stop() }

// Roster is a scheduler's view of who is alive. It is safe for concurrent use.
type Roster struct {
	workers    register[jobs.Worker]
	schedulers register[Peer]
	changed    signal
	stop       func()
	opened     time.Time
	nc         *nats.Conn

	mu         sync.Mutex
	steady     time.Time
	reconnects uint64
}

// Roster starts to listen, and calls the roll.
func (q *Queue) Roster() (*Roster, error) {
	r := &Roster{changed: newSignal(), opened: time.Now(), nc: q.nc, steady: time.Now()}
	var err error
	if r.stop, err = q.subscribe(r.hear, subjectWorkerHere, subjectSchedulerHere); err != nil {
		return nil, err
	}
	q.hint(subjectRollCall, "")
	return r, nil
}

func (r *Roster) hear(msg *nats.Msg) {
	hear := r.workers.hear
	if msg.Subject == subjectSchedulerHere {
		hear = r.schedulers.hear
	}
	if hear(msg.Data) {
		r.changed.raise()
	}
}

// Close stops listening.
func (r *Roster) Close() { r.stop() }

// Settle waits until those who are alive have had time to say so.
func (r *Roster) Settle(ctx context.Context) error {
	return pause(ctx, time.Until(r.opened.Add(rollCallWait)))
}

// Age returns for how long the roster is known to have been listening without a break.
func (r *Roster) Age() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reconnects := r.nc.Stats().Reconnects; reconnects != r.reconnects || !r.nc.IsConnected() {
		r.reconnects, r.steady = reconnects, time.Now()
	}
	return time.Since(r.steady)
}

// Changed signals when a process has joined or said goodbye.
func (r *Roster) Changed() <-chan struct{} { return r.changed }

// Workers returns the live workers, by name.
func (r *Roster) Workers() []jobs.Worker { return r.workers.alive() }

// Schedulers returns the live schedulers, by name.
func (r *Roster) Schedulers() []Peer { return r.schedulers.alive() }

type register[T any] struct {
	mu      sync.Mutex
	members map[string]member[T]
}

type member[T any] struct {
	about T
	heard time.Time
}

// hear takes in a notice, and reports whether its sender came or went.
func (r *register[T]) hear(data []byte) bool {
	var n notice[T]
	if json.Unmarshal(data, &n) != nil || n.Format != formatVersion || n.Name == "" {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members == nil {
		r.members = map[string]member[T]{}
	}
	_, known := r.members[n.Name]
	if r.members[n.Name] = (member[T]{n.About, time.Now()}); n.Leaving {
		delete(r.members, n.Name)
	}
	return known == n.Leaving
}

func (r *register[T]) alive() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.members, func(_ string, m member[T]) bool { return time.Since(m.heard) > longestAbsence })
	list := make([]T, 0, len(r.members))
	for _, name := range slices.Sorted(maps.Keys(r.members)) {
		list = append(list, r.members[name].about)
	}
	return list
}
