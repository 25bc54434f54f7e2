package price

import (
	"math"
	"slices"

	"sbx/internal/price/table"
)

// tariff holds the prices of one class of service, in bands by the size of the
// input. They are in rising order, and the last has no end.
type tariff []band

// band holds the prices for the whole of a call with at most upTo input tokens.
type band struct {
	upTo int64

	input, cacheRead, cacheWrite, cacheWriteLong, audioInput femto
	output, reasoning, audioOutput, imageOutput              femto
	webSearch, request                                       femto
}

func newTariff(rates table.Rates) (t tariff) {
	ends := []int64{math.MaxInt64}
	for _, rate := range rates {
		for _, tier := range rate.Tiers {
			ends = append(ends, tier.Start)
		}
	}
	slices.Sort(ends)
	for _, end := range slices.Compact(ends) {
		t = append(t, newBand(rates, end))
	}
	return t
}

// newBand gives a kind of token with no price of its own that of the wider kind.
// Output falls back on input, so that no token is free by omission.
func newBand(rates table.Rates, upTo int64) band {
	price := func(key string, otherwise femto) femto {
		rate, ok := rates[key]
		if !ok {
			return otherwise
		}
		dollars := rate.Base
		for _, tier := range rate.Tiers {
			if upTo > tier.Start {
				dollars = tier.Price
			}
		}
		return perMillion(dollars)
	}
	b := band{upTo: upTo, input: price(table.Input, 0)}
	b.cacheRead = price(table.CacheRead, b.input)
	b.cacheWrite = price(table.CacheWrite, b.input)
	b.cacheWriteLong = price(table.CacheWriteLong, b.cacheWrite)
	b.audioInput = price(table.AudioInput, b.input)
	b.output = price(table.Output, b.input)
	b.reasoning = price(table.Reasoning, b.output)
	b.audioOutput = price(table.AudioOutput, b.output)
	b.imageOutput = price(table.ImageOutput, b.output)
	b.webSearch = 1000 * price(table.WebSearches, 0)
	b.request = 1000 * price(table.Requests, 0)
	return b
}

func (t tariff) free() bool {
	return !slices.ContainsFunc(t, func(b band) bool { return b != band{upTo: b.upTo} })
}

func (t tariff) cost(u Usage) Nano {
	b := t[slices.IndexFunc(t, func(b band) bool { return u.Input <= b.upTo })]
	var s sum
	var left int64
	// Each part takes what is left of its total. Those that are dear as a rule go first.
	part := func(count int64, price femto) {
		count = min(max(count, 0), left)
		left -= count
		s.add(count, price)
	}

	left = max(u.Input, 0)
	long := max(u.CacheWriteLong, 0)
	part(u.AudioInput, b.audioInput)
	part(long, b.cacheWriteLong)
	part(max(u.CacheWrite, 0)-long, b.cacheWrite)
	part(u.CacheRead, b.cacheRead)
	part(left, b.input)

	left = max(u.Output, 0)
	part(u.ImageOutput, b.imageOutput)
	part(u.AudioOutput, b.audioOutput)
	part(u.Reasoning, b.reasoning)
	part(left, b.output)

	s.add(u.WebSearches, b.webSearch)
	s.add(1, b.request)
	return s.nano()
}

// most tries each band that the input can fall in, as a later one may be cheaper.
func (t tariff) most(w Worst) (most Nano) {
	only := func(allowed bool, price femto) femto {
		if allowed {
			return price
		}
		return 0
	}
	for _, b := range t {
		var s sum
		s.add(min(w.Input, b.upTo), max(b.input, b.cacheRead, b.audioInput, only(w.CacheWrite, b.cacheWrite), only(w.CacheWriteLong, b.cacheWriteLong)))
		s.add(w.Output, max(b.output, b.reasoning, only(w.AudioOutput, b.audioOutput), only(w.ImageOutput, b.imageOutput)))
		s.add(1, b.request)
		if most = max(most, s.nano()); w.Input <= b.upTo {
			break
		}
	}
	return most
}
