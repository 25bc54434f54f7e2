package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"sbx/internal/fit"
	"sbx/internal/queue"
	"sbx/jobs"
)

const (
	// idlePoll bounds the delay for what comes with no hint.
	idlePoll = 100 * time.Millisecond
	// peekInterval is how long the worker trusts that a large job is waiting.
	peekInterval = 500 * time.Millisecond
	// admissionWait is how long a slot is kept for a batch whose next job is
	// admitted only when one has ended.
	admissionWait = 250 * time.Millisecond
	// faultPause is how long a fleet's worker rests after a fault of the store.
	faultPause = time.Second
	// sandboxesPerSlot lets the last job's be removed while the next job runs.
	sandboxesPerSlot = 2
)

// A feed is a lane and the queue that fills it.
type feed struct {
	*lane
	*queue.Source
	peeked   time.Time // when a job that did not fit was last seen waiting
	expected time.Time // until when its next job is about to be offered
}

// A task is a delivery in hand.
type task struct {
	feed     *feed
	delivery *queue.Delivery
	alone    bool
	err      error // set when it comes back
}

// A dispatcher decides which job a worker takes next. It sets room aside before
// it asks for a job, so the worker never holds one that it cannot start. A job gives
// up its slot with its result, and its memory once its sandbox is removed.
type dispatcher struct {
	*worker
	board *queue.Board
	feeds []*feed
	done  chan *task
	// removed brings the memory of each sandbox that is gone, and sandboxes counts those that are not.
	removed   chan int64
	sandboxes int
	// suspects must run alone. No other job is taken until they have.
	suspects []*task
	alone    bool
	kept     time.Time // when their offers were last renewed
}

func newDispatcher(w *worker, board *queue.Board) *dispatcher {
	return &dispatcher{worker: w, board: board, done: make(chan *task, w.Offer.Slots), removed: make(chan int64, sandboxesPerSlot*w.Offer.Slots)}
}

// run takes jobs until taking ends, and returns when the last has been dealt with.
func (d *dispatcher) run(ctx, taking context.Context) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var probing sync.WaitGroup
	defer probing.Wait()
	taking, stop := context.WithCancel(taking)
	defer stop()
	probing.Go(func() { d.reprobe(taking) })

	err := d.take(ctx, taking)
	if err != nil {
		abort()
	}
	d.announcer.Now()
	for d.load.slots > 0 { // only this goroutine writes that
		if failure := d.finish(<-d.done); failure != nil && err == nil {
			err = failure
			abort()
		}
	}
	for _, t := range d.suspects {
		t.delivery.Decline()
	}
	for d.sandboxes > 0 {
		d.release(<-d.removed)
	}
	return err
}

func (d *dispatcher) take(ctx, taking context.Context) error {
	for taking.Err() == nil {
		t, err := d.next(taking)
		if t != nil {
			d.start(ctx, t)
		}
		wait := idlePoll
		if err != nil && taking.Err() == nil {
			if err := d.tolerate(err); err != nil {
				return err
			}
			wait = faultPause
		} else if t != nil && len(d.done)+len(d.removed) == 0 {
			continue
		}
		select {
		case t := <-d.done:
			if err := d.finish(t); err != nil {
				return err
			}
		case memoryMB := <-d.removed:
			d.release(memoryMB)
		case probed := <-d.Late.Probed:
			d.adopt(probed)
			d.refeed()
		case <-d.board.Changed():
		case <-time.After(wait):
		case <-taking.Done():
		}
	}
	return nil
}

// tolerate returns a fault of the store only if the worker must end on it.
func (d *dispatcher) tolerate(err error) error {
	if err == nil || d.Batch != "" || errors.Is(err, queue.ErrIncompatible) || errors.Is(err, context.Canceled) {
		return err
	}
	d.Log.Warn("the store failed a call", "error", err)
	return nil
}

// next returns the task to start now, if there is one.
func (d *dispatcher) next(ctx context.Context) (*task, error) {
	if t := d.nextSuspect(ctx); t != nil || len(d.suspects) > 0 {
		return t, nil
	}
	if d.alone || d.load.slots == d.Offer.Slots || d.sandboxes == cap(d.removed) {
		return nil, nil
	}
	changed, err := d.board.Refresh(ctx)
	if changed {
		d.refeed()
	}
	if err != nil {
		return nil, err
	}

	now, offer := time.Now(), d.offer()
	slices.SortStableFunc(d.feeds, func(a, b *feed) int { return a.byTurn(b.lane, now) })
	var passed []*lane
	var tooLarge []*feed
	free := d.Offer.Slots - d.load.slots
	d.mu.Lock()
	load := d.load
	d.mu.Unlock()
	for _, f := range d.feeds {
		switch {
		case !slices.Contains(offer.Tiers, f.Needs.Tier):
		case load.lentMB+f.Needs.MemoryMB > d.Offer.MemoryMB: // a sandbox may stay for hours, so nothing waits for this
		case load.memoryMB+f.Needs.MemoryMB > d.Offer.MemoryMB:
			if now.Before(f.expected) && d.sandboxes > d.load.slots { // its last job's memory is about to come free
				return nil, nil
			}
			tooLarge = append(tooLarge, f)
		case f.Due():
			// Small jobs would take each gap as it opens, and a large one never fit.
			if waiting, err := anyWaiting(ctx, tooLarge); waiting || err != nil {
				return nil, err
			}
			tooLarge = nil
			if delivery, err := d.fetch(ctx, f); err != nil {
				return nil, err
			} else if delivery != nil {
				f.start(passed, time.Now())
				f.expected = time.Time{}
				return &task{feed: f, delivery: delivery}, nil
			}
			fallthrough
		default:
			if now.Before(f.expected) {
				if free--; free == 0 {
					return nil, nil
				}
				continue
			}
		}
		passed = append(passed, f.lane)
	}
	return nil, nil
}

// fetch returns a delivery with its memory set aside, which a persistent sandbox may have been quicker to.
func (d *dispatcher) fetch(ctx context.Context, f *feed) (*queue.Delivery, error) {
	if !d.reserve(f.Needs.MemoryMB) {
		return nil, nil
	}
	delivery, err := f.Next(ctx)
	if delivery == nil {
		d.reserve(-f.Needs.MemoryMB)
	}
	return delivery, err
}

func anyWaiting(ctx context.Context, feeds []*feed) (bool, error) {
	for _, f := range feeds {
		if time.Since(f.peeked) < peekInterval {
			return true, nil
		}
		if waiting, err := f.Waiting(ctx); waiting || err != nil {
			f.peeked = time.Now()
			return waiting, err
		}
	}
	return false, nil
}

// nextSuspect returns the first once the worker is empty, and keeps hold of all until then.
func (d *dispatcher) nextSuspect(ctx context.Context) *task {
	if len(d.suspects) == 0 || d.busy() && time.Since(d.kept) < 3*idlePoll {
		return nil
	}
	d.kept = time.Now()
	d.suspects = slices.DeleteFunc(d.suspects, func(t *task) bool {
		t.delivery.Keep()
		return d.Queue.Obsolete(ctx, t.delivery)
	})
	if len(d.suspects) == 0 || d.busy() {
		return nil
	}
	t := d.suspects[0]
	d.suspects, t.alone = d.suspects[1:], true
	t.feed.start(nil, time.Now())
	d.carry(0, t.feed.Needs.MemoryMB)
	return t
}

func (d *dispatcher) busy() bool { return d.load.slots+d.sandboxes > 0 }

// refeed follows a change of the board or of the tiers. Batches that stay keep their shares.
func (d *dispatcher) refeed() {
	known, shares := map[*queue.Source]*feed{}, map[string]*share{}
	var lanes []*lane
	for _, f := range d.feeds {
		known[f.Source], shares[f.Batch().ID], lanes = f, f.batch, append(lanes, f.lane)
	}
	offer := d.Offer
	offer.Tiers = slices.Collect(maps.Keys(d.Tiers))
	d.feeds = nil
	for _, source := range d.board.Sources() {
		batch, f := source.Batch(), known[source]
		if !batch.RunsOn(&jobs.Worker{Batch: d.Batch, Home: d.Home}) || !fit.Meets(offer, source.Needs) {
			continue
		}
		if shares[batch.ID] == nil {
			shares[batch.ID] = newShare(batch.Settings.Priority, lanes, time.Now())
		}
		if f == nil {
			part := max(1/float64(offer.Slots), float64(source.Needs.MemoryMB)/float64(offer.MemoryMB))
			f = &feed{Source: source, lane: &lane{priority: batch.Settings.Priority, part: part, batch: shares[batch.ID]}}
		}
		d.feeds = append(d.feeds, f)
	}
}

func (d *dispatcher) start(ctx context.Context, t *task) {
	d.alone = t.alone
	d.sandboxes++
	d.carry(1, 0)
	go func(memoryMB int64) {
		var removals sync.WaitGroup
		t.err = d.handle(ctx, t, &removals)
		d.done <- t
		removals.Wait()
		d.removed <- memoryMB
	}(t.feed.Needs.MemoryMB)
}

func (d *dispatcher) release(memoryMB int64) {
	d.sandboxes--
	d.carry(0, -memoryMB)
}

func (d *dispatcher) finish(t *task) error {
	d.alone = false
	d.carry(-1, 0)
	t.feed.end(time.Now())
	if settings := t.feed.Batch().Settings; d.Batch == "" && (settings.MaxRunning > 0 || settings.Budget != jobs.Budget{}) {
		t.feed.expected = time.Now().Add(admissionWait)
	}
	if errors.Is(t.err, queue.ErrSuspect) {
		d.suspects = append(d.suspects, t)
		return nil
	}
	return d.tolerate(t.err)
}
