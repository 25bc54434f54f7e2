package input

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"sbx/internal/lazy"
)

// Str returns a String. A number or a boolean is an error.
func (v *Value) Str() (string, error) {
	if v.Kind != String {
		return "", v.notText()
	}
	return v.Text, nil
}

// Scalar returns a string, a number or a boolean exactly as it was written. A
// key with nothing after it gives "", but a spelt-out null is an error.
func (v *Value) Scalar() (string, error) {
	if v.Kind == List || v.Kind == Map || v.Kind == Null && v.Text != "" {
		return "", v.notText()
	}
	return v.Text, nil
}

func (v *Value) notText() error {
	return v.Errorf("put the text in quotes", "must be text, got %s", v.Describe())
}

// Bool returns a boolean, which may also be yes, no, on or off in any case.
func (v *Value) Bool() (bool, error) {
	switch Fold(v.Text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, v.Errorf("write true or false", "must be true or false, got %s", v.Describe())
}

const numberHint = "write a plain number such as 256 or 0.5, with no unit and no comma"

// Float returns a number, quoted or not, as ParseFloat reads it.
func (v *Value) Float() (float64, error) {
	f, ok := ParseFloat(v.Text)
	if !ok {
		return 0, v.Errorf(numberHint, "must be a number, got %s", v.Describe())
	}
	return f, nil
}

// Int returns a whole number, which may be written as "256", 256.0 or 100_000.
// Its size is at most 1e15, so that it is exact.
func (v *Value) Int() (int64, error) {
	f, ok := ParseFloat(v.Text)
	switch {
	case !ok || f != math.Trunc(f):
		return 0, v.Errorf("write a plain number such as 256, with no unit and no comma", "must be a whole number, got %s", v.Describe())
	case groupedByDot().MatchString(v.Text):
		return 0, v.Errorf("write it without the dot", "%s could mean %.0f or %.0f", v.Text, f, f*1000)
	case math.Abs(f) > 1e15:
		return 0, v.Errorf("write a smaller number", "%s is too large", v.Describe())
	}
	return int64(f), nil
}

var (
	decimal      = lazy.Regexp(`^[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?$`)
	infinity     = lazy.Regexp(`^(?i)[-+]?\.?inf(inity)?$`)
	groupedByDot = lazy.Regexp(`^[1-9]\d{0,2}\.000$`) // thousands, in much of Europe
)

// ParseFloat reads a decimal number, with optional underscores between digits,
// or an infinity such as ".inf". A leading zero does not mean octal, and the
// result is never NaN.
func ParseFloat(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	switch {
	case infinity().MatchString(text):
		text = strings.Replace(text, ".", "", 1)
	case !decimal().MatchString(text):
		return 0, false
	}
	f, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return f, err == nil
}

// Within returns the fault in a number that is outside a range.
func Within[T int64 | float64](n, least, most T) error {
	if n >= least && n <= most {
		return nil
	}
	text := func(n T) string { return strconv.FormatFloat(float64(n), 'f', -1, 64) }
	bound := "at least " + text(least)
	if n > most {
		bound = "at most " + text(most)
	}
	return &Error{
		Msg:  fmt.Sprintf("must be %s, got %.15g", bound, float64(n)),
		Hint: fmt.Sprintf("give a number from %s to %s, or remove the key for its default", text(least), text(most)),
	}
}
