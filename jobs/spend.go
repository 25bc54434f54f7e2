package jobs

// mostOfAny is where sums stop, well before they would overflow.
const mostOfAny = 4e18

// Spend is an amount of money and tokens, used or set aside. Neither is negative.
type Spend struct {
	CostUSD USD   `json:"cost_usd"`
	Tokens  int64 `json:"tokens_used"`
}

func add[T ~int64](a, b T) T { return min(min(a, mostOfAny)+min(b, mostOfAny), mostOfAny) }

// Plus returns the sum of two amounts.
func (s Spend) Plus(o Spend) Spend { return Spend{add(s.CostUSD, o.CostUSD), add(s.Tokens, o.Tokens)} }

// Less returns what is left of s, if anything, once o is taken away.
func (s Spend) Less(o Spend) Spend {
	return Spend{max(s.CostUSD-o.CostUSD, 0), max(s.Tokens-o.Tokens, 0)}
}

// Min returns the lower cost and the lower count of tokens.
func (s Spend) Min(o Spend) Spend { return Spend{min(s.CostUSD, o.CostUSD), min(s.Tokens, o.Tokens)} }

// Max returns the higher of each.
func (s Spend) Max(o Spend) Spend { return Spend{max(s.CostUSD, o.CostUSD), max(s.Tokens, o.Tokens)} }

// Within reports whether neither part is above that of a limit.
func (s Spend) Within(limit Spend) bool {
	return s.CostUSD <= limit.CostUSD && s.Tokens <= limit.Tokens
}
