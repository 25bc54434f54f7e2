// Package purse holds one attempt to its job's caps on money and tokens.
//
// A call is let through only once the most that it can cost is set aside, here
// and in the store. So whatever becomes of the call, the job or the worker, what
// is counted is never less than what was spent.
package purse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sbx/jobs"
)

const (
	// recordInterval is how soon the store learns of new charges, and gets back what is no longer needed.
	recordInterval = 2 * time.Second
	// LongestStall is the longest that a call can wait for the fleet and its job still be judged.
	LongestStall = 2 * time.Second
)

// ErrClosed means that the attempt is over.
var ErrClosed = errors.New("the job has ended")

// A Store keeps a job's spend across attempts.
type Store interface {
	// Earlier returns what earlier attempts spent.
	Earlier() jobs.Bill
	// Hold records the job's bill, and how much more counts as spent should the attempt be lost.
	Hold(ctx context.Context, bill jobs.Bill, more jobs.Spend) error
}

// A Breach is a cap that was passed, or that leaves no room for a call.
type Breach struct {
	Limit   jobs.Limit
	Message string
	// Refused is set if no money was spent beyond the cap.
	Refused bool
	// Starved is set if there would have been room, but for charges that are not the attempt's doing.
	Starved bool
}

func (b *Breach) Error() string { return b.Message }

// Purse is safe for concurrent use.
type Purse struct {
	ctx     context.Context
	limit   jobs.Spend
	store   Store // nil for a job that has one attempt
	earlier jobs.Bill

	// turn is held while room is looked for, or the store is written. Calls take it in the order that they came.
	turn     chan struct{}
	ceiling  jobs.Spend // what the store counts if the attempt is lost
	recorded jobs.Bill
	breached chan struct{}
	closed   chan struct{}
	recorder sync.WaitGroup

	mu        sync.Mutex
	tally     tally
	excused   jobs.Spend // of earlier attempts, and of calls that the provider broke off
	reserved  jobs.Spend
	calls     int
	settled   chan struct{} // closed at the next settlement
	busy      bool          // a call was let through since the recorder last looked
	recording bool
	writing   time.Time // since when the store is being written, if it is
	waiting   int       // calls that are in Reserve
	stalled   bool
	breach    *Breach
}

// New returns the purse of an attempt that lasts as long as ctx. Close it.
func New(ctx context.Context, limit jobs.Spend, store Store) *Purse {
	p := &Purse{
		ctx: ctx, limit: limit, store: store,
		turn: make(chan struct{}, 1), breached: make(chan struct{}), closed: make(chan struct{}), settled: make(chan struct{}),
	}
	if store != nil {
		p.earlier = store.Earlier()
	}
	p.recorded, p.ceiling, p.excused = p.earlier, p.earlier.Total(), p.earlier.Total()
	return p
}

// Bill returns the charges of this attempt and the earlier ones.
func (p *Purse) Bill() jobs.Bill {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bill()
}

func (p *Purse) bill() jobs.Bill { return p.earlier.Plus(p.tally.bill()...) }

// Breached is closed once Breach returns one.
func (p *Purse) Breached() <-chan struct{} { return p.breached }

// Breach returns the first, or nil.
func (p *Purse) Breach() *Breach {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.breach
}

// Inherit takes over the breach, unless that is nil, of a purse that had the same caps.
func (p *Purse) Inherit(b *Breach) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b != nil {
		p.fail(b)
	}
}

// Report adds use that was not reserved.
func (p *Purse) Report(line Line) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(line)
}

func (p *Purse) add(lines ...Line) {
	for _, line := range lines {
		p.tally.add(line)
	}
	p.keepRecording()
	if used := p.bill().Total(); !used.Within(p.limit) {
		b := &Breach{Limit: jobs.LimitTokens, Starved: used.Less(p.excused).Within(p.limit)}
		if b.Message = fmt.Sprintf("Token limit exceeded: %d tokens used, limit is %d", used.Tokens, p.limit.Tokens); used.Tokens <= p.limit.Tokens {
			b.Limit, b.Message = jobs.LimitCost, fmt.Sprintf("Cost limit exceeded: %s spent, limit is %s", used.CostUSD, p.limit.CostUSD)
		}
		p.fail(b)
	}
}

func (p *Purse) fail(b *Breach) {
	if p.breach == nil {
		p.breach = b
		close(p.breached)
	}
}

func (p *Purse) keepRecording() {
	if p.store != nil && !p.recording {
		p.recording = true
		p.recorder.Go(p.record)
	}
}

// record keeps the store close to the truth, so that a lost worker costs its job little.
func (p *Purse) record() {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	go func() {
		<-p.closed
		cancel()
	}()
	for ticker := time.NewTicker(recordInterval); ctx.Err() == nil; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		select {
		case p.turn <- struct{}{}:
		default: // a call is about to write
			continue
		}
		p.mu.Lock()
		bill := p.bill()
		more := p.ceiling.Less(bill.Total()).Min(p.reserved.Plus(p.tranche())).Max(p.reserved)
		if !p.busy {
			more = p.reserved
		}
		p.busy = false
		p.mu.Unlock()
		if !slices.Equal(bill, p.recorded) || bill.Total().Plus(more) != p.ceiling {
			_ = p.hold(ctx, bill, more) // it is tried again
		}
		<-p.turn
	}
}

// hold writes the store. The caller has the turn.
func (p *Purse) hold(ctx context.Context, bill jobs.Bill, more jobs.Spend) error {
	ceiling := bill.Total().Plus(more)
	p.noteWriting(time.Now())
	defer p.noteWriting(time.Time{})
	if err := p.store.Hold(ctx, bill, more); err != nil {
		p.ceiling = p.ceiling.Min(ceiling) // it may have been written all the same
		return err
	}
	p.recorded, p.ceiling = bill, ceiling
	return nil
}

func (p *Purse) noteWriting(since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteWaiting(0)
	p.writing = since
}

// noteWaiting counts the calls that look for room, and sees whether the store has kept any waiting.
func (p *Purse) noteWaiting(change int) {
	p.stalled = p.stalled || p.waiting > 0 && !p.writing.IsZero() && time.Since(p.writing) > LongestStall
	p.waiting += change
}

// Stalled reports whether a call had to wait long for the store.
func (p *Purse) Stalled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stalled
}

// Shut lets no more calls through.
func (p *Purse) Shut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isShut() {
		p.recording = true // so that none starts
		close(p.closed)
	}
}

func (p *Purse) isShut() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

// Close shuts the purse, and waits until every reservation is settled.
func (p *Purse) Close() {
	p.Shut()
	p.recorder.Wait()
	for {
		p.mu.Lock()
		calls, settled := p.calls, p.settled
		p.mu.Unlock()
		if calls == 0 {
			return
		}
		<-settled
	}
}
