package jobs

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// USD is an amount of money in millionths of a dollar, so that sums are exact.
// In JSON it is a number of dollars.
type USD int64

const microsPerDollar = 1e6

// Dollars converts an amount in dollars, rounding to the nearest millionth.
func Dollars(d float64) USD { return USD(math.Round(d * microsPerDollar)) }

// Float returns the amount in dollars.
func (u USD) Float() float64 { return float64(u) / microsPerDollar }

// String writes the amount with four decimals, or with all six below a cent.
func (u USD) String() string {
	if u%100 != 0 && u < microsPerDollar/100 {
		return fmt.Sprintf("$%.6f", u.Float())
	}
	return fmt.Sprintf("$%.4f", u.Float())
}

// MarshalJSON writes the amount in dollars.
func (u USD) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, u.Float(), 'f', -1, 64), nil
}

// UnmarshalJSON reads an amount in dollars. It refuses one that would round to
// zero, which can mean no cap.
func (u *USD) UnmarshalJSON(b []byte) error {
	var d float64
	if err := json.Unmarshal(b, &d); err != nil {
		return err
	}
	if *u = Dollars(d); *u == 0 && d != 0 {
		return fmt.Errorf("$%g is less than a millionth of a dollar", d)
	}
	return nil
}
