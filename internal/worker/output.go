package worker

import (
	"bytes"
	"fmt"
	"io"
)

// A capture keeps the head and the tail of a stream, half of its limit each.
type capture struct {
	headSize, tailSize int
	head, tail         []byte // tail may hold up to twice its size, to save on copying
	total              int64
	live               io.Writer
}

func newCapture(limit int64, live io.Writer) *capture {
	return &capture{headSize: int(limit - limit/2), tailSize: int(limit / 2), live: live}
}

func (c *capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	n := min(len(p), c.headSize-len(c.head))
	c.head = append(c.head, p[:n]...)
	if c.tail = append(c.tail, p[n:]...); len(c.tail) > 2*c.tailSize {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-c.tailSize:]...)
	}
	if c.live != nil && n > 0 {
		if _, err := c.live.Write(p[:n]); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (c *capture) omitted() int64 { return max(0, c.total-int64(c.headSize+c.tailSize)) }

// String returns what was kept, with a line that marks any gap.
func (c *capture) String() string {
	gap := ""
	if n := c.omitted(); n > 0 {
		gap = fmt.Sprintf("\n[... %d bytes omitted ...]\n", n)
	}
	return string(c.head) + gap + string(c.tail[max(0, len(c.tail)-c.tailSize):])
}

// finishLive writes what was kept beyond the head.
func (c *capture) finishLive() (err error) {
	for rest := []byte(c.String()[len(c.head):]); len(rest) > 0 && err == nil; {
		n := min(len(rest), 32<<10)
		_, err = c.live.Write(rest[:n])
		rest = rest[n:]
	}
	return err
}

// A matcher looks for a text in a whole stream, also in what a capture drops.
type matcher struct {
	text   []byte
	recent []byte
	found  bool
}

func newMatcher(text string) *matcher { return &matcher{text: []byte(text), found: text == ""} }

func (m *matcher) Write(p []byte) (int, error) {
	if !m.found {
		m.recent = append(m.recent, p...)
		m.found = bytes.Contains(m.recent, m.text)
		m.recent = append(m.recent[:0], m.recent[max(0, len(m.recent)-len(m.text)+1):]...)
	}
	return len(p), nil
}
