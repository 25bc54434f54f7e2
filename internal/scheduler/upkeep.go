package scheduler

import (
	"context"
	"errors"
	"time"

	"sbx/internal/queue"
)

const (
	// firstUpkeep spares a short command that hosts the store, and upkeepInterval follows.
	firstUpkeep, upkeepInterval = 2 * time.Second, 30 * time.Second
	// sweepInterval is the most by which a batch, an object or a sandbox's record outlives its time.
	sweepInterval = 10 * time.Minute
)

// keepOrder runs until ctx ends. It brings the records of sandboxes and their
// workers to agree, and removes the objects and the events that are over their time.
func (s *Scheduler) keepOrder(ctx context.Context, ended <-chan struct{}) {
	absent := map[string]time.Time{}
	for due, swept := time.After(firstUpkeep), (time.Time{}); ; {
		var err error
		select {
		case <-ended:
		case <-due:
			if due = time.After(upkeepInterval); s.leads() {
				if err = s.tendAudit(ctx); time.Since(swept) > sweepInterval {
					swept, err = time.Now(), errors.Join(err, s.sweepObjects(ctx), s.forgetBoxes(ctx, true, destructionKept), s.forgetBoxes(ctx, false, endKept))
				}
			}
		case <-ctx.Done():
			return
		}
		if s.leads() {
			err = errors.Join(err, s.reconcile(ctx, absent))
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot tidy the store", "error", err)
		}
	}
}

// expireBatches removes expired batches and abandoned drafts while this scheduler leads.
func (s *Scheduler) expireBatches(ctx context.Context) {
	interval := sweepInterval
	if s.Fleet.Retention > 0 {
		interval = min(interval, s.Fleet.Retention)
	}
	for ctx.Err() == nil {
		if s.leads() {
			if err := s.sweepBatches(ctx); err != nil && ctx.Err() == nil {
				s.Log.Warn("cannot remove what has expired", "error", err)
			}
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

func (s *Scheduler) sweepBatches(ctx context.Context) error {
	if err := s.Queue.SweepDrafts(ctx, time.Now().Add(-queue.DraftLife)); err != nil || s.Fleet.Retention == 0 {
		return err
	}
	batches, err := s.Queue.Batches(ctx)
	for _, batch := range batches {
		if time.Since(batch.CreatedAt) < s.Fleet.Retention {
			continue
		}
		l, err := s.ledgerOf(ctx, batch)
		if err == nil && l.finished() && time.Since(l.FinishedAt) >= s.Fleet.Retention {
			if err = s.Queue.Remove(ctx, l.batch); err == nil {
				s.Log.Info("removed a batch whose retention is over", "batch", batch.ID)
			}
		}
		// A user may have retried or removed it meanwhile.
		if err != nil && !errors.Is(err, queue.ErrConflict) && !errors.Is(err, queue.ErrNotFound) {
			return err
		}
	}
	return err
}
