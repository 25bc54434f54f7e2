package snippet

import "strings"

type kind byte

const (
	punctuation kind = iota
	identifier       // keywords too
	quoted           // a string; the text is what lies between its quotes
	literal          // any other value
)

type token struct {
	kind kind
	pos  int
	text string
}

// reach is how many tokens a rule is sure to see on either side of its own.
const reach = 256

// stream shows each name that a lexer emits to a language's rule. It keeps only
// a window of the tokens, so that memory does not grow with the snippet.
type stream struct {
	*scanner
	rule   func()
	tokens []token
	now    int   // the index of the token that the rule is looking at
	last   token // the newest token

	patterns map[string]group // qualified names, and with zero each start of one
}

// newStream returns a stream that watches for the names in lists, which are
// separated by spaces.
func newStream(s *scanner, lists map[group]string) *stream {
	patterns := map[string]group{}
	for g, list := range lists {
		for name := range strings.FieldsSeq(list) {
			patterns[name] = g
			for i := range len(name) {
				if _, known := patterns[name[:i]]; !known && oneOf(name[i], ".:") {
					patterns[name[:i]] = 0
				}
			}
		}
	}
	return &stream{scanner: s, patterns: patterns}
}

// run shows the rule every name that lex emits.
func (s *stream) run(lex, rule func()) {
	s.rule = rule
	lex()
	s.show(len(s.tokens))
}

func (s *stream) emit(k kind, pos int, text string) {
	s.last = token{k, pos, text}
	s.tokens = append(s.tokens, s.last)
	if n := len(s.tokens); n == 16*reach {
		s.show(n - reach)
		s.tokens = append(s.tokens[:0], s.tokens[n-2*reach:]...)
		s.now -= n - 2*reach
	}
}

// operator emits the next n bytes as punctuation.
func (s *stream) operator(n int) {
	start := s.i
	s.skip(n)
	s.emit(punctuation, start, s.src[start:s.i])
}

// sign emits one byte of punctuation, or all of an operator that starts with =,
// so that a lone = is an assignment.
func (s *stream) sign() {
	if s.peek(0) == '=' && oneOf(s.peek(1), "=~>") {
		s.operator(2)
	} else {
		s.operator(1)
	}
}

func (s *stream) show(end int) {
	for ; s.now < end; s.now++ {
		if s.tokens[s.now].kind == identifier {
			s.rule()
		}
	}
}

// token returns the token k places from the rule's, or the zero token.
func (s *stream) token(k int) token {
	if i := s.now + k; i >= 0 && i < len(s.tokens) && k < reach {
		return s.tokens[i]
	}
	return token{}
}

// is reports whether token k is a name or punctuation that reads as one of texts.
func (s *stream) is(k int, texts ...string) bool {
	t := s.token(k)
	for _, text := range texts {
		if t.text == text {
			return t.kind == punctuation || t.kind == identifier
		}
	}
	return false
}

// named reports whether token k is a name.
func (s *stream) named(k int) bool { return s.token(k).kind == identifier }

// watched reports whether path is a pattern or the start of one.
func (s *stream) watched(path string) bool {
	_, ok := s.patterns[path]
	return ok
}

// follow extends path by the members that are named from token k on, for as long
// as it stays watched. It returns the path and the first token that is no part of it.
func (s *stream) follow(path string, k int) (string, int) {
	for s.is(k, ".", "::") && s.named(k+1) {
		longer := path + s.token(k).text + s.token(k+1).text
		if !s.watched(longer) {
			break
		}
		path, k = longer, k+2
	}
	return path, k
}

// flag reports path, at token k, if it is a pattern.
func (s *stream) flag(k int, path, unless string) {
	s.report(hit{s.token(k).pos, path, s.patterns[path], unless})
}

// flagLibrary reports the string at token k if it names a library in lists, or a
// file beneath one.
func (s *stream) flagLibrary(k int, name string, lists map[group][]string) {
	for g, list := range lists {
		for _, library := range list {
			if rest, ok := strings.CutPrefix(name, library); ok && (rest == "" || rest[0] == '/') {
				s.report(hit{pos: s.token(k).pos, pattern: library, group: g})
			}
		}
	}
}
