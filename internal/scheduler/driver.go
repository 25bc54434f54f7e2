package scheduler

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/internal/queue"
	"sbx/jobs"
)

const (
	// saveDelay is the most by which a ledger trails the records.
	saveDelay = 100 * time.Millisecond
	// reofferInterval is how often admitted jobs are published again, in case
	// the queue lost one.
	reofferInterval = 30 * time.Second
	// resizeInterval is how soon the windows follow a change in the fleet.
	resizeInterval = 500 * time.Millisecond

	// recordsAhead is how many records are read while a driver is busy with the store.
	recordsAhead = 64
	// mostCancelling bounds the jobs that are being cancelled at once.
	mostCancelling = 64
)

// A driver takes one revision of a batch to the end of its round.
type driver struct {
	queue   *queue.Queue
	log     *slog.Logger
	roster  *queue.Roster
	batch   *queue.Batch
	ackWait time.Duration
	depths  *sync.Map // its depth for the gauges, by driver

	stop context.CancelFunc
	// stopped is closed when run returns; err is then why, or nil if the round has finished.
	stopped chan struct{}
	err     error
}

func (d *driver) run(ctx context.Context) {
	defer close(d.stopped)
	defer d.depths.Delete(d)
	if d.err = d.drive(ctx); d.err == nil {
		d.err = d.queue.Retire(ctx, d.batch)
	}
}

func (d *driver) hasStopped() bool {
	select {
	case <-d.stopped:
		return true
	default:
		return false
	}
}

// drive goes from the stored ledger until every job has a result. It returns
// queue.ErrConflict if another scheduler has moved the batch on.
func (d *driver) drive(ctx context.Context) error {
	stored, err := d.queue.Ledger(ctx, d.batch)
	if err != nil || !stored.FinishedAt.IsZero() {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l, manifest := ledger{d.batch, stored}, d.queue.OpenManifest(ctx, d.batch)

	events, failed := d.follow(ctx, l.Seq)
	// Nothing is admitted on figures that are behind the records.
	last, err := d.queue.LastSeq(ctx, d.batch.ID)
	var saveDue <-chan time.Time // nil while the stored ledger is current
	for err == nil && l.Seq < last {
		select {
		case event := <-events:
			d.fold(ctx, l, event)
		case err = <-failed:
		}
		saveDue = time.After(0)
	}
	if err == nil {
		err = d.begin(ctx, l, manifest)
	}
	reoffer, resize := time.NewTicker(reofferInterval), time.NewTicker(resizeInterval)
	defer reoffer.Stop()
	defer resize.Stop()

	for sizes := windows(d.batch, d.roster.Workers()); err == nil; {
		var saved bool
		if saved, err = d.advance(ctx, l, manifest, sizes); err != nil || l.finished() {
			break
		} else if saved {
			saveDue = nil
		}
		select {
		case event := <-events:
			for d.fold(ctx, l, event); len(events) > 0; {
				d.fold(ctx, l, <-events)
			}
			if saveDue == nil {
				saveDue = time.After(saveDelay)
			}
		case <-saveDue:
			saveDue, err = nil, d.queue.SaveLedger(ctx, d.batch.ID, l.Ledger)
		case <-resize.C:
			workers := d.roster.Workers()
			sizes = windows(d.batch, workers)
			d.depths.Store(d, l.depth(workers))
		case <-reoffer.C:
			// Saving shows that the batch is still this scheduler's, however long it was paused.
			if err = d.queue.SaveLedger(ctx, d.batch.ID, l.Ledger); err == nil {
				err = d.reoffer(ctx, l, manifest)
			}
		case err = <-failed:
		}
	}
	return err
}

// follow brings the batch's records after a number, and then why it brings no more.
func (d *driver) follow(ctx context.Context, after uint64) (<-chan queue.Event, <-chan error) {
	events, failed := make(chan queue.Event, recordsAhead), make(chan error, 1)
	go func() {
		failed <- d.queue.Follow(ctx, d.batch.ID, after, func(event queue.Event) error {
			select {
			case events <- event:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	return events, failed
}

// begin takes a round over, from nobody or from another driver.
func (d *driver) begin(ctx context.Context, l ledger, m manifest) error {
	if d.batch.Cancelled { // first, so that it works on a batch whose jobs cannot be read
		return d.cancelAll(ctx, l)
	}
	if err := d.queue.Post(ctx, d.batch, d.ackWait); err != nil {
		return err
	}
	return d.reoffer(ctx, l, m)
}

// advance admits jobs or finishes the batch, and reports whether it saved the
// ledger. That comes before publishing: a scheduler that has been replaced
// can then only offer jobs that were admitted anyway.
func (d *driver) advance(ctx context.Context, l ledger, m manifest, windows []int) (saved bool, err error) {
	offers, err := l.admit(m, windows)
	if err != nil {
		return false, err
	}
	if l.done() == d.batch.Total {
		l.FinishedAt = time.Now()
	} else if len(offers) == 0 {
		return false, nil
	}
	if err := d.queue.SaveLedger(ctx, d.batch.ID, l.Ledger); err != nil {
		return false, err
	}
	if l.finished() {
		d.log.Info("a batch has finished", "batch", d.batch.ID, "counts", l.Counts, "cost_usd", l.Spent.CostUSD.Float())
	}
	d.trace(ctx, offers)
	return true, d.queue.Publish(ctx, d.batch, offers)
}

// reoffer makes sure that each admitted job is on a queue.
func (d *driver) reoffer(ctx context.Context, l ledger, m manifest) error {
	var offers []queue.Offer
	for _, index := range slices.Sorted(maps.Keys(l.Outstanding)) {
		line, err := m.Line(index)
		if err != nil {
			return err
		}
		offers = append(offers, queue.NewOffer(index, l.Outstanding[index].Class, line))
	}
	return d.queue.Publish(ctx, d.batch, offers)
}

// cancelAll cancels the admitted jobs one by one, and the others at a stroke.
// Those that wait go first, or they would take the slots of those that run.
func (d *driver) cancelAll(ctx context.Context, l ledger) error {
	l.Cancelled = true
	l.closeRest(jobs.Cancelled)
	if err := d.queue.SaveLedger(ctx, d.batch.ID, l.Ledger); err != nil {
		return err
	}
	for _, running := range []bool{false, true} {
		var group errgroup.Group
		group.SetLimit(mostCancelling)
		for index, admitted := range l.Outstanding {
			if running == (admitted.Worker != "") {
				group.Go(func() error {
					_, err := d.queue.Cancel(ctx, queue.Ref{Batch: d.batch.ID, Index: index}, l.Round, admitted.Class)
					return err
				})
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
