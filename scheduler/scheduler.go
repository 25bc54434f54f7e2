// Package scheduler accepts batches, offers a window of each to workers, folds
// their records into its status, and serves the HTTP API. It neither places jobs
// nor handles results, so jobs that are on offer finish without it.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/jobs/queue"
)

const (
	// scanInterval bounds the delay when the hint of a new or cancelled batch is lost.
	scanInterval = 2 * time.Second
	// abandonedAfter is when a batch that was never sealed is removed.
	abandonedAfter = 24 * time.Hour
)

// Scheduler serves one store.
type Scheduler struct {
	queue *queue.Queue
	log   *slog.Logger
	// sealing makes two submissions of the same content arrive at one batch.
	sealing sync.Mutex
}

// New returns a scheduler for a store that has been provisioned.
func New(q *queue.Queue, log *slog.Logger) *Scheduler { return &Scheduler{queue: q, log: log} }

// Run drives every unfinished batch until ctx ends, when it returns nil, or
// until the store fails.
func (s *Scheduler) Run(ctx context.Context) error {
	changed, stop, err := s.queue.ListenForBatches()
	if err != nil {
		return err
	}
	defer stop()

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		drivers := map[string]*driver{}
		for {
			if err := s.scan(groupCtx, group, drivers); err != nil {
				return err
			}
			select {
			case <-changed:
			case <-time.After(scanInterval):
			case <-groupCtx.Done():
				return nil
			}
		}
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// scan gives each open batch a driver, and passes cancellations on.
func (s *Scheduler) scan(ctx context.Context, group *errgroup.Group, drivers map[string]*driver) error {
	maps.DeleteFunc(drivers, func(_ string, d *driver) bool { return d.retired.Load() })
	marks, err := s.queue.OpenBatches(ctx)
	if err != nil {
		return err
	}
	for _, mark := range marks {
		batch, err := s.queue.Batch(ctx, mark.ID)
		if errors.Is(err, queue.ErrNotFound) { // still being stored, or abandoned
			if time.Since(mark.Since) < abandonedAfter {
				continue
			}
			if err = s.queue.Discard(ctx, mark.ID); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		d := drivers[batch.ID]
		if d == nil {
			d = newDriver(s.queue, batch)
			drivers[batch.ID] = d
			s.log.Debug("driving a batch", "batch", batch.ID)
			group.Go(func() error {
				if err := d.run(ctx); err != nil {
					return fmt.Errorf("batch %s: %w", batch.ID, err)
				}
				return nil
			})
		}
		if batch.Cancelled {
			d.cancel()
		}
	}
	return nil
}
