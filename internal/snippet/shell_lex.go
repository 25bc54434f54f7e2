package snippet

import "strings"

// word reads a word, and the commands inside it. It returns the text without its
// quotes and with $ for each expansion.
func (s shellScan) word() string {
	start := s.i
	plain := s.while(func(c byte) bool { return isWord(c) || !oneOf(c, " \t\r\f\n;&|<>()\"'`$\\") })
	if !oneOf(s.peek(0), "(\"'`$\\") {
		return plain
	}
	var text strings.Builder
	text.WriteString(plain)
	for inQuotes := false; s.more(); {
		switch c := s.peek(0); {
		case c == '"':
			inQuotes = !inQuotes
			s.i++
		case c == '\\':
			if s.peek(1) != '\n' {
				text.WriteByte(s.peek(1))
			}
			s.skip(2)
		case c == '$' || c == '`':
			s.step(inQuotes)
			text.WriteByte('$')
		case !inQuotes && c == '\'':
			s.i++
			text.WriteString(s.past("'"))
		case !inQuotes && c == '(' && s.i > start && oneOf(s.peek(-1), "=@!+*?"):
			s.i++
			s.sublist(inList)
		case !inQuotes && (isSpace(c) || oneOf(c, ";&|<>()")):
			return text.String()
		default:
			text.WriteByte(c)
			s.i++
		}
	}
	return text.String()
}

// step passes one byte, escape or expansion.
func (s shellScan) step(inQuotes bool) {
	switch c := s.peek(0); {
	case c == '\\':
		s.skip(2)
	case c == '`':
		s.backticks()
	case c != '$':
		s.i++
	case s.at("$(("):
		s.i++
		s.nest(s.arithmetic)
	case s.take("$("):
		s.sublist(atCommand)
	case s.take("${"):
		s.nest(func() { s.parameter(inQuotes) })
	case !inQuotes && s.take("$'"):
		s.escapedUntil('\'')
		s.skip(1)
	case !s.take("$$"):
		s.i++
	}
}

// escapedUntil moves to the next end that no backslash escapes.
func (s shellScan) escapedUntil(end byte) {
	for s.more() && s.peek(0) != end {
		if s.peek(0) == '\\' {
			s.i++
		}
		s.skip(1)
	}
}

// backticks reads `commands`. As in a shell, the end is found first, so a quote
// or a comment inside does not run past it.
func (s shellScan) backticks() {
	s.i++
	inner := *s.scanner
	s.escapedUntil('`')
	inner.src, inner.heredocs = s.src[:s.i], nil
	shellScan{&inner}.sublist(atCommand)
	s.hits = inner.hits
	s.skip(1)
}

// parameter reads the rest of ${...}.
func (s shellScan) parameter(inQuotes bool) {
	for inner := false; s.more() && (inner || !s.take("}")); {
		switch {
		case s.take(`"`):
			inner = !inner
		case !inQuotes && !inner && s.take("'"):
			s.past("'")
		default:
			s.step(inQuotes || inner)
		}
	}
}

// arithmetic reads ((...)), where < and > compare.
func (s shellScan) arithmetic() {
	for open := 0; s.more(); {
		switch {
		case s.take("("):
			open++
		case s.take(")"):
			if open--; open == 0 {
				return
			}
		default:
			s.step(true)
		}
	}
}
