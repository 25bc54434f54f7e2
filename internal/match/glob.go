// Package match compares the patterns of a capability file with names and texts:
// globs, hosts, and the regular expressions of Python.
package match

import (
	"regexp"
	"strings"

	"sbx/internal/lazy"
)

var globs = cache[*regexp.Regexp]{most: 4096, compile: compileGlob}

// Glob reports whether a glob matches all of a text, as Python's fnmatch does:
// * also crosses / and dots, [!a] is any sign but a, and nothing escapes.
func Glob(pattern, text string) bool {
	compiled, err := globs.get(pattern)
	return err == nil && compiled.MatchString(text)
}

// ValidGlob reports whether a glob could match anything.
func ValidGlob(pattern string) bool {
	_, err := globs.get(pattern)
	return err == nil
}

var globPart = lazy.Regexp(`(?s)\[!\]?[^\]]*\]|\[\]?[^\]]*\]|.`)

func compileGlob(pattern string) (*regexp.Regexp, error) {
	return regexp.Compile(`(?s)^` + globPart().ReplaceAllStringFunc(pattern, func(part string) string {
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
