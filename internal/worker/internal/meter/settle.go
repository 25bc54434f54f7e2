package meter

import (
	"cmp"
	"context"
	"time"

	"sbx/internal/worker/internal/purse"
	"sbx/jobs"
)

// settle charges a call. The reservation goes last, since the attempt may end as soon as it has.
func (c *call) settle(ctx context.Context, span *callSpan, reservation *purse.Reservation, o *outcome) {
	lines := c.linesOf(reservation, o)
	if o.Final && o.ID != "" {
		c.remember(c.stored, c.responseKey(o.ID), lines[0].Tokens)
	}
	if o.trouble != nil || o.status/100 == 2 {
		c.noteTrouble(o.trouble)
	}
	c.note(func(f *Findings) {
		if f.Starved = f.Starved || reservation.Starved && o.Cut; o.Final {
			c.stored[c.to.Name] += lines[0].ReasoningTokens
		}
	})
	span.end(ctx, o, lines)
	for _, line := range lines {
		c.Counted(ctx, line)
	}
	if o.trouble != nil {
		reservation.Excuse(lines...)
	} else {
		reservation.Settle(lines...)
	}
}

// linesOf prices a call: by its usage or, if there is none to trust, at all that was reserved for it.
func (c *call) linesOf(reservation *purse.Reservation, o *outcome) (lines []purse.Line) {
	if !o.billable {
		return nil
	}
	own := purse.Line{Charge: jobs.Charge{Source: jobs.Metered, Provider: c.to.Name, Model: c.request.Model}, Alias: o.Model}
	var seen jobs.Spend
	for _, part := range o.Parts {
		line, model, u := own, c.model, part.Usage
		if part.Model != "" {
			other, _ := c.to.Price(part.Model, time.Now())
			line.Model, model = part.Model, cmp.Or(other, model)
		}
		line.InputTokens, line.CacheReadTokens, line.CacheWriteTokens = u.Input, u.CacheRead, u.CacheWrite
		line.OutputTokens, line.ReasoningTokens = u.Output, u.Reasoning
		line.Tokens, line.Cost = u.Input+u.Output, model.Cost(u)
		lines, seen = append(lines, line), seen.Plus(line.Spend())
	}
	if !o.Final || len(lines) == 0 {
		most := reservation.Amount.Max(seen)
		own.Tokens, own.Cost, own.Estimated = most.Tokens, purse.CostOf(most), 1
		lines = []purse.Line{own}
	}
	if lines[0].Calls = 1; o.limit > 0 {
		if lines[0].Lowered = 1; o.Cut {
			lines[0].Cut = 1
		}
	}
	return lines
}
