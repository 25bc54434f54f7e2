package snippet

import "strings"

// code emits tokens up to the end or, in a field of an f-string, to the end of
// the field's expression. A newline is a token only where it ends a statement.
func (p *pythonScan) code(field bool) {
	for open := 0; p.more(); {
		switch start, c := p.i, p.peek(0); {
		case c == '#':
			p.until("\n")
		case c == '\\':
			p.escape()
		case isBlank(c), c == '\n' && (open > 0 || field):
			p.i++
		case c == '"' || c == '\'':
			p.text("")
		case isWord(c):
			word := p.while(isWord)
			switch {
			case oneOf(p.peek(0), `"'`) && len(word) <= 2 && strings.Trim(word, "rRbBuUfFtT") == "":
				p.text(word)
			case isDigit(c):
				p.emit(literal, start, word)
			default:
				p.emit(identifier, start, word)
			}
		case field && open == 0 && (c == '}' || c == ':'):
			return
		default:
			if oneOf(c, "([{") {
				open++
			} else if oneOf(c, ")]}") && open > 0 {
				open--
			}
			p.sign()
		}
	}
}

// text reads a string from its first quote on.
func (p *pythonScan) text(prefix string) {
	start, quote := p.i, p.src[p.i:p.i+1]
	if p.peek(1) == p.peek(0) && p.peek(2) == p.peek(0) {
		quote = p.src[p.i : p.i+3]
	}
	p.skip(len(quote))
	formatted, raw := strings.ContainsAny(prefix, "fFtT"), strings.ContainsAny(prefix, "rR")
	for p.more() && !p.at(quote) && (len(quote) == 3 || p.peek(0) != '\n') {
		switch c := p.peek(0); {
		case formatted && !raw && p.take(`\N{`), formatted && p.take("{{"):
		case c == '\\' && p.peek(1) != '{':
			p.escape()
		case c == '{' && formatted:
			p.nest(func() { p.field(quote) })
		default:
			p.i++
		}
	}
	p.emit(quoted, start, p.src[start+len(quote):p.i])
	p.take(quote)
}

// field reads {expression:format}. The format is text that may hold more fields.
func (p *pythonScan) field(quote string) {
	p.operator(1)
	p.code(true)
	for p.more() && !p.at(quote) && !p.take("}") {
		if p.peek(0) == '{' {
			p.nest(func() { p.field(quote) })
		} else {
			p.i++
		}
	}
}
