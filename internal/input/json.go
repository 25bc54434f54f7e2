package input

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const jsonHint = "check the commas, brackets and double quotes; JSON allows no comments and no comma before } or ]"

// jsonParser reads JSON values from a stream. Unlike encoding/json it keeps
// lines, refuses duplicate keys, bounds each value, and reads the NaN and
// Infinity that Python writes.
type jsonParser struct {
	name string
	in   *bufio.Reader
	line int

	start         int // the line on which the current top-level value starts
	bytes, values int // its size so far
	text          []byte
}

// parseJSON reads a file that holds exactly one value.
func parseJSON(name string, in *bufio.Reader) (*Value, error) {
	p := &jsonParser{name: name, in: in, line: 1}
	v, err := p.next()
	if err != nil {
		return nil, err
	}
	if _, err := p.peek(); !errors.Is(err, io.EOF) {
		return nil, &Error{File: name, Line: p.line, Msg: "more text follows the end of the document", Hint: "a file with one object a line needs a name that ends in .jsonl"}
	}
	return v, nil
}

// next reads a top-level value.
func (p *jsonParser) next() (*Value, error) {
	if _, err := p.peek(); err != nil {
		return nil, p.unexpected("a value")
	}
	p.start, p.bytes, p.values = p.line, 0, 0
	v := &Value{File: p.name, Line: p.line}
	return v, p.fill(v, 0)
}

// peek returns the next byte without consuming it. It skips white space, and the
// byte-order marks that joining files leaves between rows.
func (p *jsonParser) peek() (byte, error) {
	for {
		next, err := p.in.Peek(1)
		if err != nil {
			return 0, err
		}
		b, skip := next[0], 1
		switch {
		case b == '\n':
			p.line++
		case b == ' ' || b == '\t' || b == '\r':
		case b == byteOrderMark[0] && hasPrefix(p.in, byteOrderMark):
			skip = len(byteOrderMark)
		default:
			return b, nil
		}
		_, _ = p.in.Discard(skip) // cannot fail after a Peek
	}
}

// accept consumes the next byte if it is want.
func (p *jsonParser) accept(want byte) bool {
	if b, err := p.peek(); err != nil || b != want {
		return false
	}
	_, err := p.in.ReadByte()
	return err == nil
}

// unexpected returns the error for whatever stands where want should.
func (p *jsonParser) unexpected(want string) error {
	r, _, err := p.in.ReadRune()
	switch {
	case errors.Is(err, io.EOF):
		return &Error{File: p.name, Line: max(p.start, 1), Msg: "the file ends inside the value that starts here", Hint: "check that the file was written to its end, and that every bracket and quote is closed"}
	case err != nil:
		return err
	}
	return &Error{File: p.name, Line: p.line, Msg: fmt.Sprintf("expected %s, got %q", want, r), Hint: jsonHint}
}

func (p *jsonParser) tooLarge() error {
	return &Error{File: p.name, Line: p.start, Msg: fmt.Sprintf("the value that starts here is over the limit of %d MiB, %d values or %d levels", maxBytes>>20, maxValues, maxDepth), Hint: "keep one row a line, and large data in files named by `upload`"}
}

func (p *jsonParser) fill(v *Value, depth int) (err error) {
	if p.values++; p.values > maxValues || depth > maxDepth {
		return p.tooLarge()
	}
	switch {
	case p.accept('"'):
		v.Kind = String
		v.Text, err = p.quoted()
		return err
	case p.accept('{'):
		v.Kind = Map
		if err := p.fillItems(v, '}', depth); err != nil {
			return err
		}
		return v.distinct()
	case p.accept('['):
		v.Kind = List
		return p.fillItems(v, ']', depth)
	}
	return p.fillWord(v)
}

func (p *jsonParser) fillItems(v *Value, end byte, depth int) error {
	if p.accept(end) {
		return nil
	}
	for {
		if _, err := p.peek(); err != nil {
			return p.unexpected("a value")
		}
		item := &Value{File: p.name, Line: p.line}
		key, err := "", error(nil)
		if v.Kind == Map {
			if key, err = p.key(); err != nil {
				return err
			}
		}
		v.add(key, item)
		if err := p.fill(item, depth+1); err != nil {
			return err
		}
		if p.accept(end) {
			return nil
		}
		if !p.accept(',') {
			return p.unexpected(fmt.Sprintf("',' or %q", end))
		}
	}
}

func (p *jsonParser) key() (string, error) {
	if !p.accept('"') {
		return "", p.unexpected("a key in double quotes")
	}
	key, err := p.quoted()
	if err == nil && !p.accept(':') {
		err = p.unexpected("':'")
	}
	return key, err
}

// fillWord reads a number, a boolean or null.
func (p *jsonParser) fillWord(v *Value) error {
	p.text = p.text[:0]
	for {
		next, _ := p.in.Peek(1)
		if len(next) == 0 || !isWordByte(next[0]) {
			break
		}
		if p.bytes++; p.bytes > maxBytes {
			return p.tooLarge()
		}
		p.text = append(p.text, next[0])
		_, _ = p.in.Discard(1) // cannot fail after a Peek
	}
	switch v.Text = string(p.text); v.Text {
	case "":
		return p.unexpected("a value")
	case "null":
		v.Kind = Null
	case "true", "false":
		v.Kind = Bool
	case "NaN", "Infinity", "-Infinity":
		v.Kind = Number
	default:
		v.Kind = Number
		if !json.Valid(p.text) {
			return &Error{File: p.name, Line: p.line, Msg: "expected a value, got " + Quote(v.Text), Hint: "put text in double quotes, and write true, false and null in lower case"}
		}
	}
	return nil
}

func isWordByte(b byte) bool {
	return 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' || strings.IndexByte("+-._", b) >= 0
}

// quoted reads the rest of a string whose opening quote has been consumed.
func (p *jsonParser) quoted() (string, error) {
	p.text = append(p.text[:0], '"')
	plain, escaped := true, false
	for {
		b, err := p.in.ReadByte()
		if err != nil {
			return "", p.unexpected(`'"'`)
		}
		if p.bytes++; p.bytes > maxBytes {
			return "", p.tooLarge()
		}
		if b == '\n' {
			return "", &Error{File: p.name, Line: p.line, Msg: "the line ends inside a string", Hint: `close the quote, or write a line break as \n`}
		}
		p.text = append(p.text, b)
		if b == '"' && !escaped {
			break
		}
		escaped = b == '\\' && !escaped
		plain = plain && !escaped && b >= ' '
	}
	if plain {
		return string(p.text[1 : len(p.text)-1]), nil
	}
	var s string
	if err := json.Unmarshal(p.text, &s); err != nil {
		return "", &Error{File: p.name, Line: p.line, Err: err, Hint: `in a string, write a backslash as \\ and a tab as \t`}
	}
	return s, nil
}
