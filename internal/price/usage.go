// Package price turns the use of a model into money.
package price

// Nano is an amount of money in billionths of a dollar. One call can cost less
// than a millionth.
type Nano int64

// Usage is what a call used of one model. No count is negative, but the parts of
// a total may add up to more than it.
type Usage struct {
	// Input and Output are totals, which hold all of the counts below.
	Input, Output int64

	CacheRead, CacheWrite int64
	CacheWriteLong        int64 // the part of CacheWrite that is kept for an hour or more
	AudioInput            int64

	Reasoning, AudioOutput, ImageOutput int64

	WebSearches int64
	// Service is the class of service in the provider's own word, such as
	// "priority" or "flex". Empty is the standard one.
	Service string
}

// Worst describes a call that has not been made yet.
type Worst struct {
	Input, Output int64 // the most that it can use
	Service       string
	// These say what else than plain text it may be charged for.
	CacheWrite, CacheWriteLong, AudioOutput, ImageOutput bool
}
