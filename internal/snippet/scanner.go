package snippet

import "strings"

// maxDepth bounds the nesting of code in strings in code, and so the stack.
const maxDepth = 200

// scanner is a cursor in a snippet, and what has been found behind it.
type scanner struct {
	src      string
	i        int
	depth    int
	heredocs []heredoc // opened on this line

	denied [files + 1]bool
	hits   []hit
	counts map[string]int  // of hits, by their unless
	own    map[string]bool // watched names that the snippet defines, in any scope
}

func (s *scanner) more() bool { return s.i < len(s.src) }

// peek returns the byte k places from the cursor, or zero outside the text.
func (s *scanner) peek(k int) byte {
	if i := s.i + k; i >= 0 && i < len(s.src) {
		return s.src[i]
	}
	return 0
}

func (s *scanner) skip(n int) { s.i = min(s.i+n, len(s.src)) }

func (s *scanner) at(prefix string) bool { return strings.HasPrefix(s.src[s.i:], prefix) }

// take passes prefix if it is next.
func (s *scanner) take(prefix string) bool {
	ok := s.at(prefix)
	if ok {
		s.i += len(prefix)
	}
	return ok
}

// before returns the text up to the next end, or all that is left.
func (s *scanner) before(end string) string {
	text, _, _ := strings.Cut(s.src[s.i:], end)
	return text
}

// until passes the text before end, and returns it.
func (s *scanner) until(end string) string {
	text := s.before(end)
	s.i += len(text)
	return text
}

// past passes the next end too, and returns the text before it.
func (s *scanner) past(end string) string {
	text := s.until(end)
	s.skip(len(end))
	return text
}

// while passes the bytes that match, and returns them.
func (s *scanner) while(match func(byte) bool) string {
	start := s.i
	for s.more() && match(s.src[s.i]) {
		s.i++
	}
	return s.src[start:s.i]
}

// escape passes a backslash and what it escapes.
func (s *scanner) escape() {
	if !s.take("\\\r\n") {
		s.skip(2)
	}
}

// nest runs a reader that may recurse. Beyond maxDepth the scan ends.
func (s *scanner) nest(read func()) {
	if s.depth == maxDepth {
		s.i = len(s.src)
		return
	}
	s.depth++
	read()
	s.depth--
}

// heredoc is a here-document whose body starts on the next line.
type heredoc struct {
	end    string
	indent string // the characters that may come before end
	raw    bool   // nothing in the body is code
}

// expect notes a here-document. One line's worth is bounded, like nesting.
func (s *scanner) expect(h heredoc) {
	if len(s.heredocs) == maxDepth {
		s.i = len(s.src)
		return
	}
	s.heredocs = append(s.heredocs, h)
}

// bodies passes the here-documents that start at the cursor. Where a body may
// hold code, step passes one byte of it or one piece of code.
func (s *scanner) bodies(step func()) {
	opened := s.heredocs
	s.heredocs = nil
	for _, h := range opened {
		for s.more() {
			last := strings.TrimLeft(strings.TrimSuffix(s.before("\n"), "\r"), h.indent) == h.end
			for !last && !h.raw && s.more() && s.peek(0) != '\n' {
				step()
			}
			s.past("\n")
			if last {
				break
			}
		}
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\f' }
func isSpace(c byte) bool { return c == '\n' || isBlank(c) }

// isWord reports whether c can be part of a name or a number.
func isWord(c byte) bool {
	return 'a' <= c && c <= 'z' || isUpper(c) || isDigit(c) || c == '_' || c >= 0x80
}

func oneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }
