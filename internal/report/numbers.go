package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"sbx/internal/display"
	"sbx/jobs"
)

// none stands for a figure that does not exist.
const none = "-"

// A style writes a number for people.
type style func(float64) string

// asScore writes three decimals, and more where those would show a score as 0 or 1 that is not.
func asScore(x float64) string {
	if size := math.Abs(x); size >= 1e9 || size != 0 && size < 1e-6 {
		return strconv.FormatFloat(x, 'e', 2, 64)
	}
	return decimals(x, 3, 1)
}

func asPercent(x float64) string { return decimals(100*x, 1, 100) + "%" }

// asPoints writes a change of a percentage.
func asPoints(x float64) string { return decimals(100*x, 1, 100) + " pt" }

func decimals(x float64, digits int, full float64) string {
	for ; ; digits++ {
		text := strconv.FormatFloat(x, 'f', digits, 64)
		shown, _ := strconv.ParseFloat(text, 64)
		if shown == x || shown != 0 && math.Abs(shown) != full || digits >= 7 {
			return text
		}
	}
}

func (s style) signed() style {
	return func(x float64) string {
		if x > 0 {
			return "+" + s(x)
		}
		return s(x)
	}
}

func (s style) of(x *float64) string {
	if x == nil {
		return none
	}
	return s(*x)
}

func (s style) interval(e Estimate) string {
	if e.Low == nil {
		return none
	}
	return s(*e.Low) + " to " + s(*e.High)
}

func asDollars(x float64) string {
	if x > 0 && x < 1e-6 {
		return "<$0.000001"
	}
	return jobs.Dollars(x).String()
}

func asTime(ms float64) string {
	if ms > 0 && ms < 1 {
		return "<1ms"
	}
	return display.Span(time.Duration(ms * float64(time.Millisecond)))
}

// grouped writes a count with commas between its thousands.
func grouped[T int | int64](n T) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func counted[T int | int64](n T, noun string) string {
	_, noun, _ = strings.Cut(display.Plural(n, noun), " ")
	return grouped(n) + " " + noun
}

// relative writes by how much b differs from a, as a share of a or, from twice as much, as a multiple.
func relative(a, b *float64) string {
	if a == nil || b == nil || *a == 0 {
		return none
	} else if *b >= 2**a {
		return fmt.Sprintf("%.1fx", *b / *a)
	}
	return fmt.Sprintf("%+.1f%%", 100*(*b-*a) / *a)
}

func passAt(k int) string { return fmt.Sprint("pass@", k) }
