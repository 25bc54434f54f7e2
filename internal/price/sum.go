package price

import (
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// femto is the price of one token or one search, in millionths of a Nano. It is
// at most 1e18, which is table.Highest for a thousand.
type femto uint64

const femtosPerNano = 1_000_000

// perMillion returns the price of one out of a million, rounded up. It reads 15
// digits: that many survive in a float64, and those after them are noise.
func perMillion(dollars float64) femto {
	r, _ := new(big.Rat).SetString(strconv.FormatFloat(dollars, 'e', 14, 64))
	r.Mul(r, big.NewRat(1e9, 1))
	whole := new(big.Int).Quo(r.Num(), r.Denom()).Uint64()
	if !r.IsInt() {
		whole++
	}
	return femto(whole)
}

// sum is an exact amount in femtos. Its 128 bits hold 32 terms of any size.
type sum struct{ hi, lo uint64 }

func (s *sum) add(count int64, price femto) {
	hi, lo := bits.Mul64(uint64(max(count, 0)), uint64(price))
	lo, carry := bits.Add64(s.lo, lo, 0)
	s.hi, s.lo = s.hi+hi+carry, lo
}

// nano rounds up, and saturates.
func (s sum) nano() Nano {
	s.add(1, femtosPerNano-1)
	if s.hi >= femtosPerNano {
		return math.MaxInt64
	}
	n, _ := bits.Div64(s.hi, s.lo, femtosPerNano)
	return Nano(min(n, math.MaxInt64))
}
