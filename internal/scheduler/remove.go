package scheduler

import (
	"context"
	"errors"
	"net/http"
	"time"

	"sbx/internal/queue"
)

// sweepInterval is the most by which a batch outlives its retention.
const sweepInterval = 10 * time.Minute

// remove deletes a finished batch or, with ?force=true, cancels it first.
func (s *Scheduler) remove(w *response, r *http.Request) error {
	ctx := r.Context()
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	l, err := s.caughtUp(ctx, batch)
	if err == nil && !l.finished() && r.URL.Query().Get("force") != "true" {
		return fail(http.StatusConflict, "sbx rm --force cancels it first", "batch %s is unfinished", batch.ID)
	}
	if err == nil {
		l, err = s.cancelBatch(ctx, l)
	}
	if err == nil {
		err = s.Queue.Remove(ctx, l.batch)
	}
	if err != nil {
		return err
	}
	s.note(r, "removed", batch, nil)
	return w.json(s.view(l))
}

// keepHouse removes expired batches and abandoned drafts while this scheduler leads.
func (s *Scheduler) keepHouse(ctx context.Context) {
	interval := sweepInterval
	if s.Fleet.Retention > 0 {
		interval = min(interval, s.Fleet.Retention)
	}
	for ctx.Err() == nil {
		if s.leads() {
			if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
				s.Log.Warn("cannot remove what has expired", "error", err)
			}
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

func (s *Scheduler) sweep(ctx context.Context) error {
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
