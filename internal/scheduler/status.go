package scheduler

import (
	"context"
	"errors"
	"net/http"
	"time"

	"sbx/internal/queue"
	"sbx/jobs"
)

const (
	// longestWait bounds how long a request waits for a ledger.
	longestWait = 30 * time.Second
	// longestCatchUp bounds it for a request that can do with older figures.
	longestCatchUp = 5 * time.Second
	// recheck bounds the delay when the hint of a new ledger is lost.
	recheck = 250 * time.Millisecond
)

// ledgerOf reads a batch's ledger, and the batch anew if it has moved on to another round.
func (s *Scheduler) ledgerOf(ctx context.Context, batch *queue.Batch) (ledger, error) {
	stored, err := s.Queue.Ledger(ctx, batch)
	if errors.Is(err, queue.ErrConflict) {
		if batch, err = s.Queue.Batch(ctx, batch.ID); err == nil {
			stored, err = s.Queue.Ledger(ctx, batch)
		}
	}
	return ledger{batch, stored}, err
}

// await returns a batch's ledger once it is finished or satisfies ready, which may be nil,
// or as it stands when the wait is over.
func (s *Scheduler) await(ctx context.Context, batch *queue.Batch, wait time.Duration, ready func(ledger) bool) (ledger, error) {
	listen := s.Queue.ListenForProgress
	if ready == nil {
		listen, ready = s.Queue.ListenForEnd, func(ledger) bool { return false }
	}
	progress, stop, err := listen(batch.ID)
	if err != nil {
		return ledger{}, err
	}
	defer stop()
	for deadline := time.Now().Add(min(wait, longestWait)); ; {
		l, err := s.ledgerOf(ctx, batch)
		if err != nil || l.finished() || ready(l) || !time.Now().Before(deadline) {
			return l, err
		}
		select {
		case <-progress:
		case <-time.After(min(recheck, time.Until(deadline))):
			if batch, err = s.Queue.Batch(ctx, batch.ID); err != nil { // a removed batch has no ledger either
				return ledger{}, err
			}
		case <-ctx.Done():
			return ledger{}, ctx.Err()
		}
	}
}

// awaitEnd is await for a caller that wants the batch to finish, and so must
// hear if it cannot.
func (s *Scheduler) awaitEnd(ctx context.Context, batch *queue.Batch, wait time.Duration) (ledger, error) {
	l, err := s.await(ctx, batch, wait, nil)
	if err == nil && !l.finished() && s.Fleet == nil { // a server keeps trying, and its status says so
		err = s.fault(batch.ID)
	}
	return l, err
}

// caughtUp returns a ledger that has folded every record written before the call,
// unless the batch has met a fault.
func (s *Scheduler) caughtUp(ctx context.Context, batch *queue.Batch) (ledger, error) {
	if l, err := s.ledgerOf(ctx, batch); err != nil || l.finished() {
		return l, err
	}
	last, err := s.Queue.LastSeq(ctx, batch.ID)
	if err != nil {
		return ledger{}, err
	}
	return s.await(ctx, batch, longestCatchUp, func(l ledger) bool { return l.Seq >= last || s.fault(batch.ID) != nil })
}

// view returns a batch's status as far as this scheduler has heard from workers.
func (s *Scheduler) view(l ledger) *jobs.Batch {
	return l.view(s.roster.Workers(), s.fault(l.batch.ID))
}

// current returns a batch's status as of now.
func (s *Scheduler) current(ctx context.Context, batch *queue.Batch) (*jobs.Batch, error) {
	l, err := s.caughtUp(ctx, batch)
	if err == nil && !l.finished() {
		err = s.roster.Settle(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s.view(l), nil
}

func (s *Scheduler) listWorkers(w *response, r *http.Request) error {
	if err := s.roster.Settle(r.Context()); err != nil {
		return err
	}
	return w.json(s.roster.Workers())
}

func (s *Scheduler) listBatches(w *response, r *http.Request) error {
	batches, err := s.Queue.Batches(r.Context())
	if err != nil {
		return err
	}
	views := []*jobs.Batch{}
	for _, batch := range batches {
		if view, err := s.current(r.Context(), batch); err == nil {
			views = append(views, view)
		} else if !errors.Is(err, queue.ErrNotFound) { // removed meanwhile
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
	text := r.URL.Query().Get("wait")
	if text == "" {
		view, err := s.current(r.Context(), batch)
		if err != nil {
			return err
		}
		return w.json(view)
	}
	wait, err := time.ParseDuration(text)
	if err != nil {
		return invalid("wait: %w", err)
	}
	l, err := s.awaitEnd(r.Context(), batch, wait)
	if err != nil {
		return err
	}
	return w.json(s.view(l))
}
