package scheduler

import (
	"context"
	"net/http"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/jobs"
)

// cancel cancels a batch or, with ?job=ID, all samples of one job.
func (s *Scheduler) cancel(w *response, r *http.Request) error {
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	before, err := s.caughtUp(r.Context(), batch)
	if err != nil {
		return err
	}
	if r.URL.Query().Has("job") {
		return s.cancelJob(w, r, before)
	}
	if !before.finished() {
		s.noteCancelled(r, batch)
	}
	after, err := s.cancelBatch(r.Context(), before)
	if err != nil {
		return err
	}
	return w.json(api.Cancellation{Cancelled: max(after.Counts[jobs.Cancelled]-before.Counts[jobs.Cancelled], 0)})
}

// cancelBatch asks the scheduler that drives a batch to cancel it, and waits for that.
func (s *Scheduler) cancelBatch(ctx context.Context, l ledger) (ledger, error) {
	if l.finished() {
		return l, nil
	}
	batch, err := s.Queue.ChangeBatch(ctx, l.batch.ID, func(b *queue.Batch) { b.Cancelled = true })
	if err == nil {
		l, err = s.awaitEnd(ctx, batch, longestWait)
	}
	if err == nil && !l.finished() {
		err = fail(http.StatusServiceUnavailable, "it will be once the store and a scheduler are back", "batch %s is not cancelled yet", batch.ID)
	}
	return l, err
}

func (s *Scheduler) cancelJob(w *response, r *http.Request, l ledger) error {
	var reply api.Cancellation
	err := s.eachJob(r.Context(), l.batch, selectionOf(r), func(job storedJob) error {
		if l.closed(job.Index, job.class) {
			return nil
		}
		cancelled, err := s.Queue.Cancel(r.Context(), job.Ref, l.Round, job.class)
		if cancelled {
			reply.Cancelled++
		}
		return err
	})
	if reply.Cancelled > 0 {
		s.noteCancelled(r, l.batch)
	}
	if err != nil {
		return err
	}
	return w.json(reply)
}

func (s *Scheduler) noteCancelled(r *http.Request, batch *queue.Batch) {
	s.note(r, "cancelled", batch, map[string]any{"job": r.URL.Query().Get("job")})
}
