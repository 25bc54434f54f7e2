package snippet

import "strings"

// expectation is what the tokens so far make of a character that is both an
// operator and the start of a literal.
type expectation int

const (
	wantValue expectation = iota
	wantOperator
	wantEither // after a name, which is a variable or a method that takes an argument
	wantMethod // after def or a dot, where an operator is a method's name
)

// code emits tokens up to the end or, in an interpolation, up to the closing brace.
func (r rubyScan) code(interpolation bool) {
	want := wantValue
	for braces := 0; r.more(); {
		switch start, c := r.i, r.peek(0); {
		case isBlank(c):
			r.i++
		case c == '#':
			r.until("\n")
		case c == '\\':
			r.escape()
		case c == '=' && r.startsLine("=begin"):
			r.past("\n=end")
			r.until("\n")
		case c == '_' && r.startsLine("__END__"):
			r.i = len(r.src)
		case c == '\n':
			if r.i++; want != wantMethod {
				r.emit(punctuation, start, "\n")
				want = wantValue
			}
			r.bodies(r.step)
		case isWord(c):
			want = r.word(want)
		case c == '}' && interpolation && braces == 0:
			return
		case r.value(want):
			want = wantOperator
		case c == ':' && r.take("::"):
			if want == wantOperator || want == wantEither && !isBlank(r.peek(-3)) { // else it names the top level
				r.emit(punctuation, start, "::")
			}
		case (c == '.' || c == '<') && r.peek(1) == c:
			r.emit(punctuation, start, r.while(func(b byte) bool { return b == c }))
			want = wantValue
		default:
			want = wantValue
			switch c {
			case '.':
				want = wantMethod
			case '{':
				braces++
			case '}':
				braces--
				want = wantOperator
			case ')', ']':
				want = wantOperator
			}
			r.sign()
		}
	}
}

func (r rubyScan) startsLine(word string) bool {
	next := r.peek(len(word))
	return (r.i == 0 || r.peek(-1) == '\n') && r.at(word) && (next == 0 || isSpace(next))
}

// methodName passes a name, with the ? or ! that may end it.
func (r rubyScan) methodName() string {
	start := r.i
	if r.while(isWord); oneOf(r.peek(0), "?!") && r.peek(1) != '=' {
		r.i++
	}
	return r.src[start:r.i]
}

// word reads a number, a key or a name.
func (r rubyScan) word(want expectation) expectation {
	start := r.i
	if isDigit(r.peek(0)) {
		r.emit(literal, start, r.while(isWord))
		return wantOperator
	}
	word := r.methodName()
	if r.peek(0) == ':' && r.peek(1) != ':' {
		r.operator(1)
		return wantValue
	}
	r.emit(identifier, start, word)
	if want == wantMethod {
		return wantEither
	}
	switch word {
	case "def":
		return wantMethod
	case "end", "self", "true", "false", "nil", "class":
		return wantOperator
	case "if", "elsif", "else", "unless", "while", "until", "case", "when", "in", "then", "do", "and", "or", "not", "return":
		return wantValue
	}
	return wantEither
}

// value reads a literal or a variable that starts with punctuation, if one is next.
func (r rubyScan) value(want expectation) bool {
	start, c, next := r.i, r.peek(0), r.peek(1)
	// As in Ruby, "a /b" passes an argument, and "a / b" and "a/b" divide.
	starts := want == wantValue || want == wantEither && isBlank(r.peek(-1)) && !isSpace(next) && next != '='
	switch {
	case c == '"' || c == '\'':
		r.text(start, c == '"')
		return true
	case c == '`' && want != wantMethod:
		r.emit(identifier, start, "`")
		r.text(start, true)
		return true
	case c == '/' && starts && (want == wantValue || r.closesSoon()):
		r.text(start, true)
		return true
	case c == '%' && starts && (!isWord(next) && !isSpace(next) || oneOf(next, "qQwWiIrsx") && !isWord(r.peek(2))):
		if next == 'x' {
			r.emit(identifier, start, "%x")
		}
		if r.i++; isWord(next) {
			r.i++
		}
		r.text(start, !oneOf(next, "qwis"))
		return true
	case c == '<' && next == '<' && starts && r.heredoc():
	case c == '@' || c == '$' && isWord(next):
		r.i++
		r.while(isWord)
	case c == ':' && isWord(next):
		r.i++
		r.methodName()
	case c == '$', c == ':' && oneOf(next, "/%`") && starts:
		r.skip(2)
	case c == '?' && starts && next == '\\':
		r.skip(3)
	case c == '?' && starts && !isSpace(next) && (!isWord(next) || !isWord(r.peek(2))):
		r.skip(2)
	default:
		return false
	}
	r.emit(literal, start, "")
	return true
}

// closesSoon reports whether another slash is near, on this line. It tells a
// regular expression from the division of a variable.
func (r rubyScan) closesSoon() bool {
	const most = 200
	near, _, _ := strings.Cut(r.src[r.i+1:min(r.i+most, len(r.src))], "\n")
	return strings.Contains(near, "/")
}

// heredoc reads the opening of a here-document, if << is one.
func (r rubyScan) heredoc() bool {
	h, k := heredoc{}, 2
	if oneOf(r.peek(k), "~-") {
		h.indent, k = " \t", 3
	}
	switch c := r.peek(k); {
	case oneOf(c, "\"'`"):
		if c == '`' {
			r.emit(identifier, r.i, "`")
		}
		r.skip(k + 1)
		h.end, h.raw = r.past(string(c)), c == '\''
	case isUpper(c) || c == '_' || isWord(c) && !isDigit(c) && h.indent != "":
		r.skip(k)
		h.end = r.while(isWord)
	default:
		return false
	}
	r.expect(h)
	return true
}

// text reads a literal from its opening delimiter on. Brackets nest.
func (r rubyScan) text(start int, interpolates bool) {
	opener, closer := r.peek(0), r.peek(0)
	if i := strings.IndexByte("([{<", opener); i >= 0 {
		closer = ")]}>"[i]
	}
	r.skip(1)
	body := r.i
	for open := 0; r.more() && (open > 0 || r.peek(0) != closer); {
		switch c := r.peek(0); {
		case c == closer:
			open--
		case c == opener:
			open++
		case c == '\\' || interpolates:
			r.step()
			continue
		}
		r.i++
	}
	r.emit(quoted, start, r.src[body:r.i])
	r.skip(1)
}

// step passes one byte, escape or interpolation of a literal.
func (r rubyScan) step() {
	switch {
	case r.peek(0) == '\\':
		r.escape()
	case r.at("#{"):
		r.operator(2)
		r.nest(func() { r.code(true) })
		r.operator(1)
	default:
		r.i++
	}
}
