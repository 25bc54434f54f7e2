package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"sbx/internal/display"
	"sbx/jobs"
)

func plain(text string) string           { return display.Plain(text) }
func clip(text string, width int) string { return display.Clip(text, width) }
func plural(n int, noun string) string   { return display.Plural(n, noun) }
func span(d time.Duration) string        { return display.Span(d) }

// say prints a line that is not data. Nothing can be done if stderr is gone.
func say(format string, args ...any) { _, _ = fmt.Fprintf(os.Stderr, format+"\n", args...) }

// report prints a message of one or more lines, and its hint if it has one.
func report(prefix, message, hint string) {
	for line := range strings.SplitSeq(strings.TrimRight(message, "\n"), "\n") {
		say("%s%s", prefix, plain(line))
		prefix = "  "
	}
	if hint != "" {
		say("hint: %s", plain(hint))
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// paint colours text green or red where the file shows colours.
func paint(f *os.File, good bool, text string) string {
	switch {
	case !isTerminal(f) || os.Getenv("NO_COLOR") != "":
		return text
	case good:
		return "\x1b[32m" + text + "\x1b[0m"
	}
	return "\x1b[31m" + text + "\x1b[0m"
}

// jsonLines returns an encoder that writes one value a line, with text as it is.
func jsonLines(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// printLines prints a list as one JSON object a line.
func printLines[T any](list []T) error {
	for _, item := range list {
		if err := jsonLines(os.Stdout).Encode(item); err != nil {
			return err
		}
	}
	return nil
}

// A table aligns rows of text.
type table struct {
	w    *tabwriter.Writer
	rows int
	err  error
}

func newTable(w io.Writer) *table { return &table{w: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = plain(cell)
	}
	if _, err := fmt.Fprintln(t.w, strings.Join(cells, "\t")); err != nil {
		t.err = err
	}
	const block = 2000 // rows that are held in memory to be aligned
	if t.rows++; t.rows%block == 0 {
		t.err = t.flush()
	}
}

func (t *table) flush() error {
	if t.err != nil {
		return t.err
	}
	return t.w.Flush()
}

// counts lists how many jobs have each status, such as "160 completed, 4 failed".
func counts(batch *jobs.Batch) string {
	var parts []string
	for _, status := range jobs.Statuses() {
		if n := batch.Counts[status]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", status))
		}
	}
	if batch.Running > 0 {
		parts = append(parts, fmt.Sprint(batch.Running, " running"))
	}
	if batch.Queued > 0 {
		parts = append(parts, fmt.Sprint(batch.Queued, " queued"))
	}
	return strings.Join(parts, ", ")
}
