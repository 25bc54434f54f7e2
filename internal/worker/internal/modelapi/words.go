package modelapi

import (
	"slices"
	"strings"
)

func startsWith(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// oneOf reports whether s is among the words of list.
func oneOf(s, list string) bool {
	for word := range strings.FieldsSeq(list) {
		if s == word {
			return true
		}
	}
	return false
}

func says(s string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(s, phrase) })
}
