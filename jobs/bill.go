package jobs

import "slices"

// Source says how a charge is known.
type Source string

// The sources.
const (
	// Metered calls went through the worker.
	Metered Source = "metered"
	// Reported use was stated on the job's usage subject, beyond what was metered.
	Reported Source = "reported"
	// Unsettled is what an attempt had set aside when it was lost or cancelled. It
	// may have spent any part of that.
	Unsettled Source = "unsettled"
)

// OtherModels is the name under which models are charged once a bill has too many.
const OtherModels = "(others)"

// Charge sums up the use of one model from one source.
type Charge struct {
	Source   Source `json:"source,omitempty"`
	Provider string `json:"provider,omitempty"`
	Model    string `json:"model,omitempty"`
	Grader   bool   `json:"grader,omitempty"` // the job's grader made them
	Calls    int64  `json:"calls"`
	Spend

	InputTokens      int64 `json:"input_tokens"` // with the two that follow
	CacheReadTokens  int64 `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
	OutputTokens     int64 `json:"output_tokens"` // with reasoning
	ReasoningTokens  int64 `json:"reasoning_tokens,omitempty"`

	// Estimated counts the calls whose reply gave no usage, and which were charged
	// all that they could have cost.
	Estimated int64 `json:"estimated_calls,omitempty"`
	// Lowered counts those that were sent with a lower output cap than they asked
	// for, and Cut those of them that reached it.
	Lowered int64 `json:"lowered_calls,omitempty"`
	Cut     int64 `json:"cut_calls,omitempty"`
}

// Same reports whether two charges are for one model from one source.
func (c Charge) Same(o Charge) bool {
	return c.Source == o.Source && c.Provider == o.Provider && c.Model == o.Model && c.Grader == o.Grader
}

// Plus returns the sum of two charges, under the names of the first.
func (c Charge) Plus(o Charge) Charge {
	c.Spend = c.Spend.Plus(o.Spend)
	theirs := o.counts()
	for i, ours := range c.counts() {
		*ours = add(*ours, *theirs[i])
	}
	return c
}

func (c *Charge) counts() []*int64 {
	return []*int64{&c.Calls, &c.InputTokens, &c.CacheReadTokens, &c.CacheWriteTokens, &c.OutputTokens, &c.ReasoningTokens, &c.Estimated, &c.Lowered, &c.Cut}
}

// Bill is a list of charges, no two of them the same.
type Bill []Charge

// Plus returns a new bill that also has some charges.
func (b Bill) Plus(charges ...Charge) Bill {
	b = slices.Clone(b)
	for _, c := range charges {
		if i := slices.IndexFunc(b, c.Same); i >= 0 {
			b[i] = b[i].Plus(c)
		} else {
			b = append(b, c)
		}
	}
	return b
}

// Total returns the sum of the charges.
func (b Bill) Total() (total Spend) {
	for _, c := range b {
		total = total.Plus(c.Spend)
	}
	return total
}
