package match

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"sbx/internal/lazy"
)

const pythonEscape = `\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|0[0-7]{0,2}|[0-3][0-7]{2}|[1-9]\d?|.)`

var (
	// pythonToken matches an escape, a set, a comment, a group's opening, a repeat, or one sign.
	pythonToken = lazy.Regexp(`(?s)^(?:` + pythonEscape + `|\[\^?\]?(?:\\.|[^\\\]])*\]|\(\?#[^)]*\)|` +
		`\(\?(?:P<[\pL\w]+>|P=[\pL\w]+\)|\([\pL\w]+\)|<?[=!]|>|[a-zA-Z]*(?:-[a-z]+)?[:)]|)|` +
		`(?:[*+?]|\{(?:\d+|\d*,\d*)\})[?+]?|.)`)
	pythonSetToken = lazy.Regexp(`(?s)` + pythonEscape + `|.`)
)

// A translation rewrites a pattern of Python's re in the dialect of .NET, which regexp2 reads.
type translation struct {
	out  []byte
	atom int // where in out the part starts that a repeat would apply to
	// The parts so far, and those before atom, with each repeat written out as often as it must match.
	parts, before int64
	verbose       bool
	open          []openGroup
	groups        int
	names         map[string]int // .NET would number named groups after the others
}

type openGroup struct {
	start   int
	before  int64
	verbose bool // outside it
}

// fromPython translates a pattern. What it cannot translate is an error, never another meaning.
func fromPython(pattern string) (string, error) {
	t := translation{names: map[string]int{}}
	for pattern != "" {
		token := pythonToken().FindString(pattern)
		pattern = pattern[len(token):]
		switch {
		case t.verbose && token == "#":
			_, pattern, _ = strings.Cut(pattern, "\n")
		case t.verbose && strings.Trim(token, " \t\n\r\f\v") == "", strings.HasPrefix(token, "(?#"):
		default:
			if err := t.add(token); err != nil {
				return "", err
			}
		}
	}
	return string(t.out), nil
}

func (t *translation) add(token string) (err error) {
	start, before := len(t.out), t.parts
	t.parts++
	switch first := token[0]; {
	case first == '*', first == '+', first == '?', first == '{' && token != "{":
		start, before, token = t.atom, t.before, strings.Replace(token, "{,", "{0,", 1)
		if err := t.repeat(token); err != nil {
			return err
		}
		if len(token) > 1 && strings.HasSuffix(token, "+") { // possessive
			token = "(?>" + string(t.out[start:]) + strings.TrimSuffix(token, "+") + ")"
			t.out = t.out[:start]
		}
	case first == '\\':
		token, err = escape(token, false)
	case first == '[':
		token, err = set(token)
	case first == '(':
		token, err = t.opening(token)
	case first == ')' && len(t.open) > 0:
		last := t.open[len(t.open)-1]
		start, before, t.verbose, t.open = last.start, last.before, last.verbose, t.open[:len(t.open)-1]
	case first == '{':
		token = `\{`
	}
	t.atom, t.before, t.out = start, before, append(t.out, token...)
	return err
}

// mostParts bounds a pattern with its repeats written out. A search takes memory
// for each round that must match, even if the round matches no text.
const mostParts = 1_000_000

// repeat counts the rounds that a repeat such as {3,5} demands of the last atom.
func (t *translation) repeat(token string) error {
	digits, _, _ := strings.Cut(strings.Trim(token, "{}*+?"), ",")
	least, _ := strconv.ParseInt(digits, 10, 32) // 0 for none, and the largest for too many
	t.parts--                                    // the repeat is no part itself
	if t.parts = t.before + (t.parts-t.before)*max(least, 1); t.parts > mostParts {
		return fmt.Errorf("its repeats multiply to more than %d parts", mostParts)
	}
	return nil
}

func (t *translation) opening(token string) (string, error) {
	name := strings.TrimRight(strings.TrimLeft(strings.TrimPrefix(token, "(?P"), "(?<="), ">)")
	if !strings.HasSuffix(token, ")") || strings.HasPrefix(token, "(?(") {
		t.open = append(t.open, openGroup{len(t.out), t.parts - 1, t.verbose})
	}
	switch {
	case token == "(?":
		return "", errors.New("unknown kind of group; a named one starts with (?P<name>")
	case token == "(":
		t.groups++
	case strings.HasPrefix(token, "(?P<"):
		t.groups++
		t.names[name], token = t.groups, "("
	case strings.HasPrefix(token, "(?P="), strings.HasPrefix(token, "(?("):
		group, err := strconv.Atoi(name)
		if err != nil {
			group = t.names[name]
		}
		if group < 1 || group > t.groups {
			return "", fmt.Errorf("unknown group %s", name)
		} else if token[2] == 'P' {
			return fmt.Sprintf(`(?:\k<%d>)`, group), nil
		}
		return fmt.Sprintf("(?(%d)", group), nil
	case strings.HasSuffix(token, ":"), strings.HasSuffix(token, ")"):
		return t.flags(token[2:len(token)-1], token[len(token)-1:])
	}
	return token, nil
}

// flags acts on x itself, and drops u, which is always on.
func (t *translation) flags(flags, end string) (string, error) {
	if strings.Trim(flags, "imsxu-") != "" {
		return "", errors.New("the only flags are i, m, s, u and x")
	}
	on, off, _ := strings.Cut(flags, "-")
	t.verbose = (t.verbose || strings.Contains(on, "x")) && !strings.Contains(off, "x")
	flags = strings.TrimSuffix(strings.NewReplacer("x", "", "u", "").Replace(flags), "-")
	if flags == "" && end == ")" {
		return "", nil
	}
	return "(?" + flags + end, nil
}

// set spells out each plain sign, since .NET reads [a-[b]] and [[:alpha:]] otherwise.
func set(token string) (string, error) {
	inner, negated := strings.CutPrefix(strings.TrimSuffix(token[1:], "]"), "^")
	if inner == "" {
		return "", errors.New("a [ is never closed")
	}
	out, parts := "[", pythonSetToken().FindAllString(inner, -1)
	if negated {
		out = "[^"
	}
	var b strings.Builder
	dash := -2 // the last one that made a range
	for i, part := range parts {
		var err error
		switch r, _ := utf8.DecodeRuneInString(part); {
		case r == '\\':
			part, err = escape(part, true)
		case r == '-' && i > 0 && i < len(parts)-1 && i > dash+2:
			dash = i
		default:
			part = literal(r)
		}
		if err != nil {
			return "", err
		}
		b.WriteString(part)
	}
	return out + b.String() + "]", nil
}

func escape(token string, inSet bool) (string, error) {
	r, _ := utf8.DecodeRuneInString(token[1:])
	digits, base := token[1:], 8
	switch {
	case token == `\`:
		return "", errors.New("a backslash ends it")
	case r == 'Z' && !inSet:
		return `\z`, nil
	case strings.ContainsRune("abdfnrstvwDSW", r), strings.ContainsRune("ABz", r) && !inSet:
		return token, nil
	case r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r):
		return literal(r), nil
	case r >= '1' && r <= '9' && len(digits) < 3 && !inSet:
		return `(?:\k<` + digits + ">)", nil
	case strings.ContainsRune("xuU", r):
		digits, base = digits[1:], 16
	}
	code, err := strconv.ParseInt(digits, base, 32)
	if err != nil || code > unicode.MaxRune {
		return "", fmt.Errorf("unknown escape %s", token)
	}
	return literal(rune(code)), nil
}

func literal(r rune) string { return fmt.Sprintf(`\x{%x}`, r) }
