// Package input reads the text that users write and save. It decodes files to
// UTF-8, parses YAML, JSON and tables into Values that remember their place,
// and words what is wrong with them. Every reader is bounded in size and depth.
package input

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a fault in a user's input: where it is, what it is, and what to do.
type Error struct {
	Prefix string // the kind of fault, printed before the place; may be empty
	File   string
	Line   int // from 1; zero if unknown
	Row    int // from 1, not counting a header or blank rows; zero if not a row
	Msg    string
	Hint   string // if empty, the hint of Err applies
	Err    error  // the cause, printed after Msg; may be nil
}

// Error gives the place and the cause on one line, without the hint.
func (e *Error) Error() string {
	var parts []string
	for _, part := range []string{e.Prefix, e.place(), e.Msg} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	if e.Err != nil {
		parts = append(parts, e.Err.Error())
	}
	return oneLine.Replace(strings.Join(parts, ": "))
}

var oneLine = strings.NewReplacer("\n", `\n`, "\r", `\r`, "\x1b", `\x1b`, "\x00", `\x00`)

// place names the file and the line or row, as in "rows.csv, row 2 (line 3)".
func (e *Error) place() string {
	var at string
	switch {
	case e.Row > 0 && e.Line > 0:
		at = fmt.Sprintf("row %d (line %d)", e.Row, e.Line)
	case e.Row > 0:
		at = fmt.Sprintf("row %d", e.Row)
	case e.Line > 0:
		at = fmt.Sprintf("line %d", e.Line)
	}
	if e.File == "" || at == "" {
		return e.File + at
	}
	return e.File + ", " + at
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// ErrorHint returns what the user can do about the error.
func (e *Error) ErrorHint() string {
	if e.Hint != "" {
		return e.Hint
	}
	return HintOf(e.Err)
}

// HintOf returns the hint of the outermost error in err's chain that has an
// ErrorHint method, or "" if there is none.
func HintOf(err error) string {
	var hinted interface{ ErrorHint() string }
	if errors.As(err, &hinted) {
		return hinted.ErrorHint()
	}
	return ""
}

// WithHint returns an error that reads like err and carries the hint. An empty
// hint keeps err's own, and a nil err stays nil.
func WithHint(err error, hint string) error {
	if err == nil || hint == "" {
		return err
	}
	return &hintedError{error: err, hint: hint}
}

type hintedError struct {
	error
	hint string
}

func (e *hintedError) Unwrap() error     { return e.error }
func (e *hintedError) ErrorHint() string { return e.hint }

// Quote quotes a user's text for a message, cutting it short if it is long.
func Quote(text string) string {
	const most = 80
	if len(text) > most {
		return fmt.Sprintf("%q...", strings.ToValidUTF8(text[:most], ""))
	}
	return fmt.Sprintf("%q", text)
}
