package input

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const maxColumns = 100_000

// recordReader splits CSV text into cells. encoding/csv does not serve: it has
// no bound on a record, and it takes a quote inside a bare cell, as in
// print("x"), only in a mode that also lets an unclosed quote swallow the file.
type recordReader struct {
	name      string
	in        *bufio.Reader
	separator byte
	padded    bool // spaces after a separator are layout, not data
	line      int  // where the reader stands

	start int // the line on which the last record started
	bytes int
	text  []byte
}

// next returns the next record that is not blank, or io.EOF.
func (r *recordReader) next() ([]string, error) {
	for {
		if err := r.skipGap(); err != nil {
			return nil, err
		}
		r.start, r.bytes = r.line, 0
		var cells []string
		for more := true; more; {
			var err error
			if more, err = r.cell(); err != nil {
				return nil, err
			}
			if cells = append(cells, string(r.text)); len(cells) > maxColumns {
				return nil, r.fail("check the separator and the line ends", "the row has more than %d cells", maxColumns)
			}
		}
		if slices.ContainsFunc(cells, filled) {
			return cells, nil
		}
	}
}

// skipGap passes empty lines, and the byte-order marks that joining files leaves
// between rows. It returns io.EOF if nothing follows.
func (r *recordReader) skipGap() error {
	for {
		next, err := r.in.Peek(1)
		skip := 1
		switch {
		case err != nil:
			return err
		case next[0] == '\n':
			r.line++
		case next[0] == byteOrderMark[0] && hasPrefix(r.in, byteOrderMark):
			skip = len(byteOrderMark)
		default:
			return nil
		}
		_, _ = r.in.Discard(skip) // cannot fail after a Peek
	}
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

func (r *recordReader) fail(hint, format string, args ...any) error {
	return &Error{File: r.name, Line: r.start, Msg: fmt.Sprintf(format, args...), Hint: hint}
}

const quoteHint = `put the whole cell in double quotes, and double each quote inside it: "say ""hi"""`

// cell reads one cell into r.text and reports whether the record has another.
func (r *recordReader) cell() (more bool, err error) {
	r.text = r.text[:0]
	quoted, closed := false, false
	for b, last := byte(0), byte(0); ; last = b {
		b, err = r.in.ReadByte()
		inQuotes := quoted && !closed
		switch {
		case errors.Is(err, io.EOF) && inQuotes:
			return false, r.fail(quoteHint, "a quote opens in this row and never closes")
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		}
		if r.bytes++; r.bytes > maxBytes {
			return false, r.fail("check for an unclosed quote, and keep large data in files named by `upload`", "the row is larger than the limit of %d MiB", maxBytes>>20)
		}
		if b == '\n' {
			r.line++
		}
		switch {
		case inQuotes && b == '"':
			closed = true
		case inQuotes:
			r.text = append(r.text, b)
		case b == r.separator, b == '\n':
			return b != '\n', nil
		case closed && b == '"' && last == '"': // the second of a doubled quote
			r.text, closed = append(r.text, b), false
		case closed && b == ' ', r.padded && b == ' ' && len(r.text) == 0:
		case closed:
			return false, r.fail(quoteHint, "text follows the closing quote of a cell")
		case b == '"' && len(r.text) == 0:
			quoted = true
		default:
			r.text = append(r.text, b)
		}
	}
}
