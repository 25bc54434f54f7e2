package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// Format is a way to write a report.
type Format string

// The formats.
const (
	Text  Format = "text"
	JSON  Format = "json"
	CSV   Format = "csv"
	JUnit Format = "junit"
	HTML  Format = "html"
)

var mediaTypes = map[Format]string{
	Text: "text/plain; charset=utf-8", JSON: "application/json", CSV: "text/csv; charset=utf-8",
	JUnit: "application/xml", HTML: "text/html; charset=utf-8",
}

// MediaType returns the format's Content-Type.
func (f Format) MediaType() string { return mediaTypes[f] }

// Write writes the report. For JUnit it reads the results again.
func (r *Report) Write(w io.Writer, f Format) error {
	return buffered(w, map[Format]func(io.Writer) error{Text: r.text, JSON: asJSON(r), CSV: r.csv, JUnit: r.junit, HTML: r.html}[f])
}

// Write writes the comparison, in any format but JUnit.
func (c *Comparison) Write(w io.Writer, f Format) error {
	return buffered(w, map[Format]func(io.Writer) error{Text: c.text, JSON: asJSON(c), CSV: c.csv, HTML: c.html}[f])
}

// buffered lets a format ignore the errors of its writes: the first one is kept until the end.
func buffered(w io.Writer, write func(io.Writer) error) error {
	out := bufio.NewWriterSize(w, 64<<10)
	if err := write(out); err != nil {
		return err
	}
	return out.Flush()
}

// asJSON also escapes the characters that JSON allows but a terminal may obey.
func asJSON(value any) func(io.Writer) error {
	return func(w io.Writer) error {
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		out := make([]byte, 0, len(data)+1)
		for _, r := range string(data) {
			if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
				out = fmt.Appendf(out, `\u%04x`, r)
			} else {
				out = utf8.AppendRune(out, r)
			}
		}
		_, err = w.Write(append(out, '\n'))
		return err
	}
}
