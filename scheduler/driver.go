package scheduler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"sbx/jobs"
	"sbx/jobs/queue"
)

const (
	// saveDelay is the most by which a checkpoint trails the records.
	saveDelay = 100 * time.Millisecond
	// reofferInterval is how often admitted jobs are published again, in case
	// the queue lost one.
	reofferInterval = 30 * time.Second
)

// A driver takes one batch to its end.
type driver struct {
	queue     *queue.Queue
	batch     *queue.Batch
	cancelled chan struct{}
	cancel    func()
	// stopped is closed when run returns; err is then why, or nil if the batch has finished.
	stopped chan struct{}
	err     error
}

func newDriver(q *queue.Queue, batch *queue.Batch) *driver {
	d := &driver{queue: q, batch: batch, cancelled: make(chan struct{}), stopped: make(chan struct{})}
	d.cancel = sync.OnceFunc(func() { close(d.cancelled) })
	return d
}

func (d *driver) run(ctx context.Context) {
	defer close(d.stopped)
	// A conflict means that another scheduler moved the batch on. Follow it.
	for d.err = d.drive(ctx); errors.Is(d.err, queue.ErrConflict); {
		d.err = d.drive(ctx)
	}
	if d.err == nil {
		d.err = d.queue.Retire(ctx, d.batch)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// drive goes from the stored checkpoint until every job has a result.
func (d *driver) drive(ctx context.Context) error {
	checkpoint, err := d.queue.Checkpoint(ctx, d.batch.ID)
	if err != nil || !checkpoint.FinishedAt.IsZero() {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l, manifest := ledger{d.batch, checkpoint}, d.queue.OpenManifest(ctx, d.batch.ID)

	events, failed := make(chan queue.Event, window), make(chan error, 1)
	go func(after uint64) { failed <- d.queue.Follow(ctx, d.batch.ID, after, events) }(l.Seq)
	// Nothing is admitted on figures that are behind the records.
	last, err := d.queue.LastSeq(ctx, d.batch.ID)
	var saveDue <-chan time.Time // nil while the stored checkpoint is current
	for err == nil && l.Seq < last {
		select {
		case event := <-events:
			l.fold(event)
		case err = <-failed:
		}
		saveDue = time.After(0)
	}
	cancelled := d.cancelled
	if err == nil && isClosed(cancelled) { // first, so that it works on a batch whose jobs cannot be read
		cancelled, err = nil, d.cancelAll(ctx, l)
	} else if err == nil {
		err = d.reoffer(ctx, l, manifest)
	}
	if err != nil {
		return err
	}
	reoffer := time.NewTicker(reofferInterval)
	defer reoffer.Stop()

	for {
		saved, err := d.advance(ctx, l, manifest)
		if err != nil || !l.FinishedAt.IsZero() {
			return err
		}
		if saved {
			saveDue = nil
		}
		select {
		case event := <-events:
			for l.fold(event); len(events) > 0; {
				l.fold(<-events)
			}
			if saveDue == nil {
				saveDue = time.After(saveDelay)
			}
		case <-saveDue:
			saveDue, err = nil, d.queue.SaveCheckpoint(ctx, d.batch.ID, checkpoint)
		case <-cancelled:
			cancelled, err = nil, d.cancelAll(ctx, l)
		case <-reoffer.C:
			err = d.reoffer(ctx, l, manifest)
		case err = <-failed:
		}
		if err != nil {
			return err
		}
	}
}

// advance admits jobs or finishes the batch, and reports whether it saved the
// checkpoint. That comes before publishing: a scheduler that has been replaced
// can then only offer jobs that were admitted anyway.
func (d *driver) advance(ctx context.Context, l ledger, manifest *queue.Manifest) (saved bool, err error) {
	offers, err := l.admit(manifest.At)
	if err != nil {
		return false, err
	}
	if l.done() == d.batch.Total {
		l.FinishedAt = time.Now()
	} else if len(offers) == 0 {
		return false, nil
	}
	if err := d.queue.SaveCheckpoint(ctx, d.batch.ID, l.Checkpoint); err != nil {
		return false, err
	}
	return true, d.queue.Publish(ctx, offers)
}

// reoffer makes sure that each admitted job is on a queue.
func (d *driver) reoffer(ctx context.Context, l ledger, manifest *queue.Manifest) error {
	for _, class := range d.batch.Classes {
		if err := d.queue.EnsureClass(ctx, class); err != nil {
			return err
		}
	}
	var offers []queue.Offer
	for _, index := range slices.Sorted(maps.Keys(l.Outstanding)) {
		line, err := manifest.At(l.Outstanding[index].Offset)
		if err != nil {
			return err
		}
		offer, _, err := l.offer(index, line)
		if err != nil {
			return err
		}
		offers = append(offers, offer)
	}
	return d.queue.Publish(ctx, offers)
}

// cancelAll cancels the admitted jobs one by one, and the others at a stroke.
// Those that wait go first, or they would take the slots of those that run.
func (d *driver) cancelAll(ctx context.Context, l ledger) error {
	l.closeRest(jobs.Cancelled)
	if err := d.queue.SaveCheckpoint(ctx, d.batch.ID, l.Checkpoint); err != nil {
		return err
	}
	for _, index := range slices.Backward(slices.Sorted(maps.Keys(l.Outstanding))) {
		if _, err := d.queue.Cancel(ctx, queue.Ref{Batch: d.batch.ID, Index: index}); err != nil {
			return err
		}
	}
	return nil
}
