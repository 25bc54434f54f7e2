package api

import (
	"fmt"
	"io"

	"sbx/internal/input"
)

// Decoded, a value of two bytes takes up to a hundred, so a size alone does not bound memory.
const (
	mostValues = 1_000_000
	deepest    = 200
)

// BoundJSON returns a reader that fails as soon as the JSON value at its start is too
// large or too deep to decode, or all that is read has more than size bytes.
func BoundJSON(r io.Reader, size int64) io.Reader { return &boundedJSON{from: r, size: size} }

type boundedJSON struct {
	from              io.Reader
	size, read        int64
	values, depth     int
	inString, escaped bool
	ended             bool // what follows need not be JSON
	err               error
}

func (b *boundedJSON) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.from.Read(p)
	for i, c := range p[:n] {
		if b.add(c); b.err != nil {
			return i, b.err
		}
	}
	return n, err
}

func (b *boundedJSON) add(c byte) {
	switch b.read++; {
	case b.read > b.size:
		b.refuse("it is larger than %d KiB", b.size>>10)
	case b.ended:
	case b.inString:
		b.inString, b.escaped = b.escaped || c != '"', !b.escaped && c == '\\'
	case c == '"':
		b.inString = true
	case c == '}', c == ']':
		b.depth--
		b.ended = b.depth <= 0
	case c == '{', c == '[':
		if b.depth++; b.depth > deepest {
			b.refuse("it is nested more than %d deep", deepest)
		}
		fallthrough
	case c == ',':
		if b.values++; b.values > mostValues {
			b.refuse("it has more than %d values", mostValues)
		}
	}
}

func (b *boundedJSON) refuse(format string, limit int64) {
	b.err = input.WithHint(fmt.Errorf(format, limit), "send less at once, or put the bulk in a file")
}
