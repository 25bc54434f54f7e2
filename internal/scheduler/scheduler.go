// Package scheduler accepts batches, offers a window of each to workers, folds
// their records into its status, and serves the HTTP API. It neither places jobs
// nor handles results, so jobs that are on offer finish without it.
//
// Any number of schedulers may serve one store. The oldest of those that are
// alive drives the batches. That only saves work: should two do so at once, the
// compare-and-set on each ledger lets one of them through.
package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"sbx/internal/access"
	"sbx/internal/pace"
	"sbx/internal/queue"
	"sbx/jobs"
)

const (
	// scanInterval bounds the delay when the hint of a new or changed batch is
	// lost, and is how often a batch that met a fault is tried again.
	scanInterval = 2 * time.Second

	// DefaultAckWait lets a worker lose its network for some seconds and keep its jobs.
	DefaultAckWait = 10 * time.Second
	// localAckWait is for a worker that has no network to lose.
	localAckWait = 3 * time.Second
)

// Config describes a scheduler.
type Config struct {
	// Queue is connected to a store that has been provisioned.
	Queue *queue.Queue
	Log   *slog.Logger
	// Room returns an error while the store has no space to spare for new batches.
	Room func(context.Context) error
	// Inbox, unless nil, hands over the events that commands have left for the audit log.
	Inbox func(take func([]jobs.Event) error) error
	// AuditMB is the size to which that is trimmed. Zero means DefaultAuditMB.
	AuditMB int64
	// Fleet is nil in a command that hosts a data directory while it runs.
	Fleet *Fleet
}

// Fleet is what only a server's scheduler has.
type Fleet struct {
	// AckWait is how soon a silent worker's jobs are offered again.
	AckWait time.Duration
	// Retention is how long finished batches are kept. Zero keeps them.
	Retention time.Duration
	// API and Broker go into tokens. Broker is nil if its credentials are not sbx's to give.
	API    access.Endpoint
	Broker *access.Endpoint
	// Pass, if set, is a user token that only this scheduler knows.
	Pass *access.Pass
	// GrantsChanged, if set, is called after a token was issued or revoked.
	GrantsChanged func(context.Context) error
	// Metrics, if set, serves /metrics.
	Metrics http.Handler
}

// Scheduler serves one store.
type Scheduler struct {
	Config
	self   queue.Peer
	roster *queue.Roster
	// sealing makes two submissions of the same content arrive at one batch.
	sealing   sync.Mutex
	naming    sync.Mutex // does the same for two sandboxes of one name
	links     *http.Transport
	routed    sync.Map // the records of sandboxes that were used a moment ago, by id
	tables    tables
	reporting *semaphore.Weighted
	throttle  *throttle

	drivers map[string]*driver // for Run's goroutine only
	depths  sync.Map           // of each driver

	mu     sync.Mutex
	faults map[string]error // by batch: why its last driver stopped
}

// New returns a scheduler, which must then be run.
func New(config Config) (*Scheduler, error) {
	roster, err := config.Queue.Roster()
	s := &Scheduler{Config: config, self: queue.Peer{Name: rand.Text(), StartedAt: time.Now().Round(0)}, roster: roster}
	s.drivers, s.faults, s.links = map[string]*driver{}, map[string]error{}, s.newLinks()
	s.reporting, s.throttle = semaphore.NewWeighted(mostReports), newThrottle()
	return s, err
}

// Run drives every unfinished batch until ctx ends, when it returns nil. A fault
// in one batch stops only that batch. A store that cannot be read is an error,
// except in a fleet, which waits for it.
func (s *Scheduler) Run(ctx context.Context) error {
	defer s.roster.Close()
	changed, stop, err := s.Queue.ListenForBatches()
	if err != nil {
		return err
	}
	defer stop()
	stopTurns, err := s.Queue.ServeTurns(new(pace.Book).Turn)
	if err != nil {
		return err
	}
	defer stopTurns()
	ended, stopEnded, err := s.Queue.ListenForEndedBoxes()
	if err != nil {
		return err
	}
	defer stopEnded()
	defer s.links.CloseIdleConnections()
	defer s.tables.close()
	defer s.watchFleet()()
	var background sync.WaitGroup
	defer background.Wait()
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() { s.keepOrder(running, ended) })
	if s.Fleet != nil {
		announcer, err := s.Queue.AnnounceScheduler(s.describe)
		if err != nil {
			return err
		}
		defer announcer.Close()
		_ = s.roster.Settle(ctx) // the loop sees if ctx has ended
		background.Go(func() { s.expireBatches(running) })
	}

	for workers := map[string]bool{}; ; {
		workers = s.noteWorkers(workers)
		switch err := s.scan(running, &background); {
		case ctx.Err() != nil:
			return nil
		case err != nil && (s.Fleet == nil || errors.Is(err, queue.ErrIncompatible)):
			return err
		case err != nil:
			s.Log.Error("cannot read the store", "error", err)
		}
		select {
		case <-changed:
		case <-s.roster.Changed():
		case <-time.After(scanInterval):
		case <-ctx.Done():
		}
	}
}

func (s *Scheduler) describe() queue.Peer {
	self := s.self
	self.API, self.Faults = s.Fleet.API, map[string]string{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for batch, err := range s.faults {
		self.Faults[batch] = err.Error()
	}
	return self
}

// leads reports whether no older scheduler is alive.
func (s *Scheduler) leads() bool {
	return !slices.ContainsFunc(s.roster.Schedulers(), func(p queue.Peer) bool {
		return cmp.Or(p.StartedAt.Compare(s.self.StartedAt), cmp.Compare(p.Name, s.self.Name)) < 0
	})
}

// scan gives each unfinished batch a driver for its latest revision, if this
// scheduler leads, and stops all others.
func (s *Scheduler) scan(ctx context.Context, background *sync.WaitGroup) error {
	wanted := map[string]*queue.Batch{}
	if err := s.Queue.CheckFormat(ctx); err != nil {
		return err
	} else if s.leads() {
		if wanted, err = s.unfinished(ctx); err != nil {
			return err
		}
	}
	faults := map[string]error{}
	for id, d := range s.drivers {
		batch := wanted[id]
		if d.hasStopped() && batch != nil && d.err != nil && !errors.Is(d.err, queue.ErrConflict) {
			s.Log.Info("trying a batch again", "batch", id, "error", d.err)
			faults[id] = d.err
		}
		if d.hasStopped() || batch == nil || batch.Revision != d.batch.Revision {
			d.stop()
			<-d.stopped
			delete(s.drivers, id)
		}
		if batch != nil && batch.Revision != d.batch.Revision { // a cancellation may well succeed
			delete(faults, id)
		}
	}
	s.mu.Lock()
	s.faults = faults
	s.mu.Unlock()
	for id, batch := range wanted {
		if s.drivers[id] == nil {
			d := &driver{queue: s.Queue, log: s.Log, depths: &s.depths, roster: s.roster, batch: batch, ackWait: s.ackWait(batch), stopped: make(chan struct{})}
			var driving context.Context
			driving, d.stop = context.WithCancel(ctx)
			s.drivers[id] = d
			background.Go(func() { d.run(driving) })
		}
	}
	return nil
}

func (s *Scheduler) ackWait(batch *queue.Batch) time.Duration {
	if s.Fleet == nil || batch.Local {
		return localAckWait
	}
	return cmp.Or(s.Fleet.AckWait, DefaultAckWait)
}

// unfinished returns the batches that have a mark, and clears up after those that are gone.
func (s *Scheduler) unfinished(ctx context.Context) (map[string]*queue.Batch, error) {
	marks, err := s.Queue.Marks(ctx)
	if err != nil {
		return nil, err
	}
	batches := map[string]*queue.Batch{}
	for _, mark := range marks {
		batch, err := s.Queue.Batch(ctx, mark.ID)
		if err == nil && batch.Round.Number == mark.Round {
			batches[batch.ID] = batch
		} else if err == nil || errors.Is(err, queue.ErrNotFound) {
			err = s.Queue.Tidy(ctx, mark)
		}
		if err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// fault returns why a batch is not getting on just now, or nil.
func (s *Scheduler) fault(batch string) error {
	s.mu.Lock()
	err := s.faults[batch]
	s.mu.Unlock()
	for _, peer := range s.roster.Schedulers() {
		if text := peer.Faults[batch]; text != "" && peer.Name != s.self.Name {
			err = errors.New(text)
		}
	}
	if err != nil { // with a status of its own, whatever the cause
		return &failure{http.StatusInternalServerError, fmt.Errorf("batch %s cannot go on: %w", batch, err)}
	}
	return nil
}
