package capability

import (
	"regexp"
	"strings"
	"sync"
)

// mostGlobs bounds the patterns that are kept compiled.
const mostGlobs = 4096

var globs = struct {
	sync.Mutex
	known map[string]*regexp.Regexp
}{known: map[string]*regexp.Regexp{}}

// match reports whether a glob matches all of a text, as Python's fnmatch does:
// * also crosses / and dots, [!a] is any sign but a, and nothing escapes.
func match(pattern, text string) bool {
	globs.Lock()
	compiled, known := globs.known[pattern]
	if !known {
		if len(globs.known) == mostGlobs {
			clear(globs.known)
		}
		compiled, _ = compileGlob(pattern) // Validate refuses those that do not compile
		globs.known[pattern] = compiled
	}
	globs.Unlock()
	return compiled != nil && compiled.MatchString(text)
}

var globPart = regexp.MustCompile(`(?s)\[!\]?[^\]]*\]|\[\]?[^\]]*\]|.`)

func compileGlob(pattern string) (*regexp.Regexp, error) {
	return regexp.Compile(`(?s)^` + globPart.ReplaceAllStringFunc(pattern, func(part string) string {
		switch {
		case part == "*":
			return ".*"
		case part == "?":
			return "."
		case part[0] != '[' || part == "[" || part == "[]" || part == "[!]":
			return regexp.QuoteMeta(part)
		}
		set, negated := strings.CutPrefix(part[1:len(part)-1], "!")
		if negated {
			return "[^" + regexp.QuoteMeta(set) + "]"
		}
		return "[" + regexp.QuoteMeta(set) + "]"
	}) + `$`)
}
