package input

import (
	"math"
	"strings"
	"time"
)

// The range of a length of time, which stays well inside a time.Duration.
const (
	LeastSeconds = 0.001
	MostSeconds  = 1e9
)

const secondsHint = "write seconds, such as 120 or 1.5, or a time with a unit, such as 90s, 5m or 1h30m"

// ParseSeconds reads a positive length of time: seconds, as in "120" and "1.5",
// or a number with a unit, as in "5m". It gives MostSeconds for ".inf".
func ParseSeconds(text string) (float64, error) {
	seconds, ok := ParseFloat(text)
	if !ok {
		d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
		if err != nil {
			return 0, &Error{Msg: Quote(text) + " is not a length of time", Hint: secondsHint}
		}
		seconds = d.Seconds()
	}
	if math.IsInf(seconds, 1) {
		return MostSeconds, nil
	}
	if err := Within(seconds, LeastSeconds, MostSeconds); err != nil {
		return 0, WithHint(err, secondsHint)
	}
	return seconds, nil
}

// Seconds returns a length of time, in the forms of ParseSeconds.
func (v *Value) Seconds() (float64, error) {
	if v.Text == "" {
		return 0, v.Errorf(secondsHint, "must be a length of time, got %s", v.Describe())
	}
	seconds, err := ParseSeconds(v.Text)
	return seconds, v.Wrap(err)
}
