// Package scheduler accepts batches, offers a window of each to workers, folds
// their records into its status, and serves the HTTP API. It neither places jobs
// nor handles results, so jobs that are on offer finish without it.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"sbx/jobs/queue"
)

// scanInterval bounds the delay when the hint of a new or cancelled batch is
// lost, and is how often a batch that met a fault is tried again.
const scanInterval = 2 * time.Second

// Scheduler serves one store.
type Scheduler struct {
	queue *queue.Queue
	log   *slog.Logger
	// sealing makes two submissions of the same content arrive at one batch.
	sealing sync.Mutex
	// storing maps the id of each batch that is being stored to a channel that
	// is closed at the end of that request.
	storing sync.Map

	mu      sync.Mutex
	drivers map[string]*driver
}

// New returns a scheduler for a store that has been provisioned.
func New(q *queue.Queue, log *slog.Logger) *Scheduler {
	return &Scheduler{queue: q, log: log, drivers: map[string]*driver{}}
}

// Run drives every unfinished batch until ctx ends, when it returns nil, or
// until the store cannot be read. A fault in one batch stops only that batch.
func (s *Scheduler) Run(ctx context.Context) error {
	changed, stop, err := s.queue.ListenForBatches()
	if err != nil {
		return err
	}
	defer stop()

	var driving sync.WaitGroup
	defer driving.Wait()
	driveCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		if err := s.scan(driveCtx, &driving); ctx.Err() == nil && err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(scanInterval):
		case <-ctx.Done():
			return nil
		}
	}
}

// scan gives each open batch a driver, and passes cancellations on.
func (s *Scheduler) scan(ctx context.Context, driving *sync.WaitGroup) error {
	marks, err := s.queue.OpenBatches(ctx)
	if err != nil {
		return err
	}
	drivers := map[string]*driver{}
	for _, mark := range marks {
		batch, err := s.queue.Batch(ctx, mark.ID)
		if errors.Is(err, queue.ErrNotFound) { // still being stored
			continue
		} else if err != nil {
			return err
		}
		if err := s.fault(batch.ID); err != nil {
			s.log.Info("trying a batch again", "error", err)
		}
		d := s.drivers[batch.ID] // only this goroutine writes the field
		fresh := d == nil || isClosed(d.stopped)
		if fresh {
			d = newDriver(s.queue, batch)
		}
		if drivers[batch.ID] = d; batch.Cancelled {
			d.cancel()
		}
		if fresh {
			driving.Go(func() { d.run(ctx) })
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drivers = drivers
	return nil
}

// fault returns why a batch is not being driven just now, or nil.
func (s *Scheduler) fault(batch string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.drivers[batch]; d != nil && isClosed(d.stopped) && d.err != nil {
		return fmt.Errorf("batch %s cannot go on: %w", batch, d.err)
	}
	return nil
}
