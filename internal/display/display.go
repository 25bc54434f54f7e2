// Package display writes values for people to read.
package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Plain makes text safe for a terminal: whatever a file or a job put in it
// cannot move the cursor, start a line, add a column or reverse what follows.
func Plain(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Clip shortens text to a width.
func Clip(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}

// Plural writes a count with its noun.
func Plural[T int | int64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}

// Size writes a number of bytes, in the units of 1024 that the limits use.
func Size(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprint((bytes+1023)>>10, " KB")
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/(1<<20))
}

// Span writes a duration to the precision that is worth reading.
func Span(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
