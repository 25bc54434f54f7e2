package table

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Rule matches a lower-case text if any one of its fields does. The zero Rule
// matches nothing.
type Rule struct {
	Equals     []string `json:"equals,omitempty"`
	StartsWith []string `json:"starts_with,omitempty"`
	EndsWith   []string `json:"ends_with,omitempty"`
	Contains   []string `json:"contains,omitempty"`
	Regex      []string `json:"regex,omitempty"`
	All        [][]Rule `json:"all,omitempty"` // every rule of one list matches
	Not        []Rule   `json:"not,omitempty"` // one of these does not match
}

// Matches reports whether r matches text. It panics on a pattern that does not
// compile, which gen never writes.
func (r Rule) Matches(text string) bool {
	some := func(list []string, test func(text, item string) bool) bool {
		return slices.ContainsFunc(list, func(item string) bool { return test(text, item) })
	}
	fails := func(r Rule) bool { return !r.Matches(text) }
	return slices.Contains(r.Equals, text) ||
		some(r.StartsWith, strings.HasPrefix) ||
		some(r.EndsWith, strings.HasSuffix) ||
		some(r.Contains, strings.Contains) ||
		some(r.Regex, matchesPattern) ||
		slices.ContainsFunc(r.All, func(all []Rule) bool { return !slices.ContainsFunc(all, fails) }) ||
		slices.ContainsFunc(r.Not, fails)
}

// compiled holds a *regexp.Regexp for each pattern that has been needed.
var compiled sync.Map

func matchesPattern(text, pattern string) bool {
	re, ok := compiled.Load(pattern)
	if !ok {
		re, _ = compiled.LoadOrStore(pattern, regexp.MustCompile(pattern))
	}
	return re.(*regexp.Regexp).MatchString(text)
}
