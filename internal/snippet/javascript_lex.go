package snippet

func isNodeWord(c byte) bool { return isWord(c) || c == '$' || c == '#' }

// code emits tokens up to the end or, in a template, up to the closing brace.
func (j nodeScan) code(template bool) {
	var (
		braces     int
		conditions uint64 // a bit for each open parenthesis: it follows if, while or for
		divides    bool   // a slash here is an operator, and starts no regular expression
	)
	for j.more() {
		switch start, c := j.i, j.peek(0); {
		case isSpace(c):
			j.i++
		case c == '/' && j.take("//"):
			j.until("\n")
		case c == '/' && j.take("/*"):
			j.past("*/")
		case c == '/' && !divides:
			j.regexp()
			divides = true
		case oneOf(c, "\"'`"):
			j.text(c)
			divides = true
		case isNodeWord(c):
			word := j.while(isNodeWord)
			divides = !precedesNodeValue(word) || j.last.text == "."
			j.emit(identifier, start, word)
		case c == '}' && template && braces == 0:
			return
		case c == '.' && j.at("..."):
			j.operator(3)
		case (c == '+' || c == '-') && j.peek(1) == c:
			j.operator(2)
		default:
			divides = c == ']'
			switch c {
			case '{':
				braces++
			case '}':
				braces--
			case '(':
				conditions <<= 1
				if word := j.last.text; word == "if" || word == "while" || word == "for" {
					conditions |= 1
				}
			case ')':
				divides = conditions&1 == 0
				conditions >>= 1
			}
			j.sign()
		}
	}
}

func precedesNodeValue(word string) bool {
	switch word {
	case "return", "typeof", "instanceof", "in", "of", "new", "delete", "void", "throw", "case", "do", "else", "yield", "await", "default":
		return true
	}
	return false
}

// text reads a string or a template.
func (j nodeScan) text(quote byte) {
	start := j.i
	for j.i++; j.more() && j.peek(0) != quote && (quote == '`' || j.peek(0) != '\n'); {
		switch {
		case j.peek(0) == '\\':
			j.escape()
		case quote == '`' && j.at("${"):
			j.operator(2)
			j.nest(func() { j.code(true) })
		default:
			j.i++
		}
	}
	j.emit(quoted, start, j.src[start+1:j.i])
	j.skip(1)
}

// regexp reads a regular expression, which ends with its line at the latest.
func (j nodeScan) regexp() {
	j.emit(literal, j.i, "")
	class := false
	for j.i++; j.more() && j.peek(0) != '\n' && (class || j.peek(0) != '/'); j.skip(1) {
		switch c := j.peek(0); c {
		case '\\':
			j.i++
		case '[', ']':
			class = c == '['
		}
	}
	j.skip(1)
}
