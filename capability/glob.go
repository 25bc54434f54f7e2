package capability

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode"

	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/internal/match"
)

// mostGlobBytes is the length of Linux's longest path.
const mostGlobBytes = 4096

// globs checks a list of patterns. One that is dead would silently deny nothing.
func (k *checker) globs(key string, list []string, fault func(pattern string) (why, hint string)) {
	k.names(key, list)
	for i, pattern := range list {
		if why, hint := fault(pattern); why != "" {
			k.check(key+"."+strconv.Itoa(i), &input.Error{Msg: input.Quote(pattern) + " would match nothing: " + why, Hint: hint})
		}
	}
}

var (
	leadingVariable = lazy.Regexp(`^\$(\w+|\{\w+\})(/|$)`)
	alternatives    = lazy.Regexp(`\{[^{}]*,[^{}]*\}`)
)

// globFault says why a glob cannot match the clean paths that it is meant for.
func globFault(pattern string) (why, hint string) {
	if len(pattern) > mostGlobBytes {
		return fmt.Sprintf("it is longer than %d bytes", mostGlobBytes), "give each name an entry of its own"
	}
	switch {
	case !match.ValidGlob(pattern):
		return "it is not a valid glob", "write a range from low to high, as in [a-z], and the text in UTF-8"
	case strings.HasPrefix(pattern, "~"), leadingVariable().MatchString(pattern):
		return "~ and variables are not expanded", "write the whole path, or only its last part, such as .ssh"
	case strings.Contains(pattern, `\`):
		return "a backslash neither escapes nor separates", "separate folders with /, and write a plain * as [*]"
	case alternatives().MatchString(pattern):
		return "braces are not expanded", "give each choice an entry of its own"
	case pattern != path.Clean(pattern), pattern == ".", strings.HasPrefix(pattern+"/", "../"):
		return "it is not a clean path", "write a name or a whole path, with no ., .. or empty part"
	}
	return "", ""
}

func pathFault(pattern string) (why, hint string) {
	if pattern = strings.TrimRight(strings.TrimPrefix(pattern, "./"), "/"); pattern == "" {
		return "the root or the current folder cannot be denied", "name what lies in it, or set `mode: none`"
	}
	return globFault(pattern)
}

func commandFault(pattern string) (why, hint string) {
	if strings.ContainsFunc(pattern, unicode.IsSpace) {
		return "it is compared with the program alone, not its arguments",
			"name only the program, with ? for a space in its path; a rule on the field `code` sees the arguments"
	}
	return globFault(pattern)
}
