package scheduler

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"sbx/internal/api"
	"sbx/jobs"
	"sbx/jobs/queue"
)

const (
	// longestWait bounds how long a request waits for a checkpoint.
	longestWait = 30 * time.Second
	// longestCatchUp bounds it for a request that can do with older figures.
	longestCatchUp = 5 * time.Second
	// recheck bounds the delay when the hint of a new checkpoint is lost.
	recheck = 250 * time.Millisecond
)

// find resolves a batch's id, its name (the newest run), or a unique prefix of its id.
func (s *Scheduler) find(r *http.Request) (*queue.Batch, error) {
	ctx, name := r.Context(), r.PathValue("batch")
	if queue.ValidBatchID(name) {
		if batch, err := s.queue.Batch(ctx, name); !errors.Is(err, queue.ErrNotFound) {
			return batch, err
		}
	}
	batches, err := s.queue.Batches(ctx)
	if err != nil {
		return nil, err
	}
	var matches []*queue.Batch
	for _, batch := range batches {
		if batch.Settings.Name == name {
			return batch, nil
		}
		if strings.HasPrefix(batch.ID, name) {
			matches = append(matches, batch)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fail(http.StatusNotFound, "sbx status lists the batches", "no batch has the id or name %q", name)
	case 1:
		return matches[0], nil
	}
	return nil, fail(http.StatusConflict, "give more of the id", "%d batches have an id that starts with %q", len(matches), name)
}

// await returns a batch's ledger once it is finished or satisfies ready, or as
// it stands when the wait is over.
func (s *Scheduler) await(ctx context.Context, batch *queue.Batch, wait time.Duration, ready func(ledger) bool) (ledger, error) {
	progress, stop, err := s.queue.ListenForProgress(batch.ID)
	if err != nil {
		return ledger{}, err
	}
	defer stop()
	for deadline := time.Now().Add(min(wait, longestWait)); ; {
		checkpoint, err := s.queue.Checkpoint(ctx, batch.ID)
		if err != nil {
			return ledger{}, err
		}
		l := ledger{batch, checkpoint}
		if !l.FinishedAt.IsZero() || ready(l) || !time.Now().Before(deadline) {
			return l, nil
		}
		select {
		case <-progress:
		case <-time.After(min(recheck, time.Until(deadline))):
		case <-ctx.Done():
			return ledger{}, ctx.Err()
		}
	}
}

func never(ledger) bool { return false }

// awaitEnd is await for a caller that wants the batch to finish, and so must
// hear if it cannot.
func (s *Scheduler) awaitEnd(ctx context.Context, batch *queue.Batch, wait time.Duration) (ledger, error) {
	l, err := s.await(ctx, batch, wait, never)
	if err == nil && l.FinishedAt.IsZero() {
		err = s.fault(batch.ID)
	}
	if err == nil {
		l.batch, err = s.queue.Batch(ctx, batch.ID) // it may have been cancelled meanwhile
	}
	return l, err
}

// caughtUp returns a ledger that has folded every record written before the call,
// unless the batch has met a fault.
func (s *Scheduler) caughtUp(ctx context.Context, batch *queue.Batch) (ledger, error) {
	if l, err := s.await(ctx, batch, 0, never); err != nil || !l.FinishedAt.IsZero() {
		return l, err
	}
	last, err := s.queue.LastSeq(ctx, batch.ID)
	if err != nil {
		return ledger{}, err
	}
	return s.await(ctx, batch, longestCatchUp, func(l ledger) bool { return l.Seq >= last || s.fault(batch.ID) != nil })
}

// current returns a batch's status as of now.
func (s *Scheduler) current(ctx context.Context, batch *queue.Batch) (*jobs.Batch, error) {
	l, err := s.caughtUp(ctx, batch)
	if err != nil {
		return nil, err
	}
	return s.view(ctx, l), nil
}

func (s *Scheduler) view(ctx context.Context, l ledger) *jobs.Batch {
	asked := map[string]bool{}
	return l.view(func(worker string) bool {
		if _, known := asked[worker]; !known {
			asked[worker] = s.queue.Answers(ctx, worker)
		}
		return asked[worker]
	})
}

func (s *Scheduler) listBatches(w *response, r *http.Request) error {
	batches, err := s.queue.Batches(r.Context())
	if err != nil {
		return err
	}
	views := make([]*jobs.Batch, len(batches))
	for i, batch := range batches {
		if views[i], err = s.current(r.Context(), batch); err != nil {
			return err
		}
	}
	return w.json(views)
}

// getBatch answers with a batch's status: at once, or with ?wait=DURATION when
// that has passed or the batch has finished.
func (s *Scheduler) getBatch(w *response, r *http.Request) error {
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	var l ledger
	if text := r.URL.Query().Get("wait"); text == "" {
		l, err = s.caughtUp(r.Context(), batch)
	} else if wait, bad := time.ParseDuration(text); bad != nil {
		return invalid("wait: %w", bad)
	} else {
		l, err = s.awaitEnd(r.Context(), batch, wait)
	}
	if err != nil {
		return err
	}
	return w.json(s.view(r.Context(), l))
}

// cancel cancels a batch or, with ?job=ID, all samples of one job.
func (s *Scheduler) cancel(w *response, r *http.Request) error {
	ctx := r.Context()
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	before, err := s.caughtUp(ctx, batch)
	if err != nil {
		return err
	}
	if r.URL.Query().Has("job") {
		return s.cancelJob(w, r, before)
	}
	if !before.FinishedAt.IsZero() {
		return w.json(api.Cancellation{})
	}
	if err := s.queue.CancelBatch(ctx, batch.ID); err != nil {
		return err
	}
	after, err := s.awaitEnd(ctx, batch, longestWait)
	if err != nil {
		return err
	}
	return w.json(api.Cancellation{Cancelled: after.Counts[jobs.Cancelled] - before.Counts[jobs.Cancelled]})
}

func (s *Scheduler) cancelJob(w *response, r *http.Request, l ledger) error {
	var reply api.Cancellation
	err := s.eachJob(r, l.batch, func(ref queue.Ref, _ *jobs.Job) error {
		if l.Rest != "" && ref.Index >= l.Next {
			return nil
		}
		cancelled, err := s.queue.Cancel(r.Context(), ref)
		if cancelled {
			reply.Cancelled++
		}
		return err
	})
	if err != nil {
		return err
	}
	return w.json(reply)
}
