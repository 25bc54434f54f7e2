package purse

import (
	"context"
	"fmt"
	"sort"

	"sbx/jobs"
)

// trancheParts is the part of a cap that is held beyond a call's own need, so
// that most calls wait for no write.
const trancheParts = 20

// Demand is what a call may cost.
type Demand struct {
	// Want is the output cap that it asks for, and Least the lowest that it can take.
	Want, Least int64
	// Worst returns the most that it can cost under a cap. It never falls as that rises.
	Worst func(outputCap int64) jobs.Spend
	// Unbounded says that Worst may be too low. The call then runs alone, on all that is left.
	Unbounded bool
}

// A Reservation lets one call through. Settle it on every way out.
type Reservation struct {
	// Cap is the output cap that the call must be sent with.
	Cap    int64
	Amount jobs.Spend
	// Starved is set if Cap is lower for charges that are not the attempt's doing.
	Starved bool

	purse *Purse
}

// Reserve sets aside what a call may cost. If that does not fit, it waits for the
// calls in flight, and then lowers the output cap as far as it must. If even the
// least does not fit, it returns a *Breach, as it does for every later call.
func (p *Purse) Reserve(ctx context.Context, d Demand) (*Reservation, error) {
	count := func(change int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.noteWaiting(change)
	}
	count(1)
	defer count(-1)
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-p.closed:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		r, settled, err := p.take(d)
		if r != nil {
			if err = p.back(ctx, r); err != nil {
				r.Settle()
				return nil, err
			}
		}
		if r != nil || err != nil {
			return r, err
		}
		select {
		case <-settled:
		case <-p.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// take makes a reservation, or returns what to wait for.
func (p *Purse) take(d Demand) (_ *Reservation, settled <-chan struct{}, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.breach != nil {
		return nil, nil, p.breach
	} else if p.isShut() {
		return nil, nil, ErrClosed
	}
	used := p.bill().Total()
	left := p.limit.Less(used.Plus(p.reserved))
	r := &Reservation{Cap: d.Want, Amount: d.Worst(d.Want), purse: p}
	fits := r.Amount.Within(left)
	if p.calls > 0 && (!fits || d.Unbounded) {
		return nil, p.settled, nil
	}
	if !fits {
		least := min(d.Least, d.Want)
		r.Cap = least - 1 + int64(sort.Search(int(d.Want-least+1), func(i int) bool { return !d.Worst(least + int64(i)).Within(left) }))
		if r.Cap < least {
			p.fail(p.refusal(used, d.Worst(least)))
			return nil, nil, p.breach
		}
		// Without those charges it would have had all that it asked for, or twice as much.
		r.Amount, r.Starved = d.Worst(r.Cap), d.Worst(min(d.Want, 2*r.Cap)).Within(left.Plus(p.excused))
	}
	if d.Unbounded {
		r.Amount = left
	}
	p.reserved, p.calls, p.busy = p.reserved.Plus(r.Amount), p.calls+1, true
	p.keepRecording()
	return r, nil, nil
}

func (p *Purse) refusal(used, need jobs.Spend) *Breach {
	b := &Breach{Limit: jobs.LimitTokens, Refused: true, Starved: used.Less(p.excused).Plus(need).Within(p.limit)}
	b.Message = fmt.Sprintf("Token limit reached: %d tokens used, the next call could take %d, limit is %d", used.Tokens, need.Tokens, p.limit.Tokens)
	if used.Plus(need).Tokens <= p.limit.Tokens {
		b.Limit = jobs.LimitCost
		b.Message = fmt.Sprintf("Cost limit reached: %s spent, the next call could cost %s, limit is %s", used.CostUSD, need.CostUSD, p.limit.CostUSD)
	}
	return b
}

func (p *Purse) tranche() jobs.Spend {
	return jobs.Spend{CostUSD: p.limit.CostUSD / trancheParts, Tokens: p.limit.Tokens / trancheParts}
}

// back makes sure that the store covers all that is reserved. The caller has the turn.
func (p *Purse) back(ctx context.Context, r *Reservation) error {
	p.mu.Lock()
	bill, reserved := p.bill(), p.reserved
	p.mu.Unlock()
	if p.store == nil || bill.Total().Plus(reserved).Within(p.ceiling) {
		return nil
	}
	ahead := r.Amount.Max(p.tranche())
	return p.hold(ctx, bill, reserved.Plus(ahead).Min(p.limit.Less(bill.Total())).Max(reserved))
}

// Settle replaces the reservation with what the call cost, which is nothing if there are no lines.
func (r *Reservation) Settle(lines ...Line) { r.settle(false, lines) }

// Excuse is Settle for a charge that comes of the provider's fault.
func (r *Reservation) Excuse(lines ...Line) { r.settle(true, lines) }

func (r *Reservation) settle(excused bool, lines []Line) {
	p := r.purse
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, line := range lines {
		if excused {
			p.excused = p.excused.Plus(line.Spend())
		}
	}
	p.reserved, p.calls = p.reserved.Less(r.Amount), p.calls-1
	p.add(lines...)
	close(p.settled)
	p.settled = make(chan struct{})
}
