package match

import (
	"path"
	"regexp"
	"testing"
)

// FuzzGlob holds globs to path.Match, where the two are meant to agree.
func FuzzGlob(f *testing.F) {
	f.Add("a*[b-d]?.+", "axxcy.+")
	f.Add("[ab]*$", "c$")
	differs := regexp.MustCompile(`[/\\[:^ascii:]]|\[[!^]`)
	f.Fuzz(func(t *testing.T, pattern, text string) {
		want, err := path.Match(pattern, text)
		if _, invalid := globs.get(pattern); err != nil || invalid != nil || differs.MatchString(pattern+"\n"+text) {
			return
		}
		if got := Glob(pattern, text); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestGlobsMatchAsInPython(t *testing.T) {
	for _, c := range [][3]string{ // a glob, a text that it matches, and one that it does not
		{"abc", "abc", "ABC"}, {"b", "b", "abc"}, {"a", "a", "a\n"}, {"?*?", "ab", "a"}, {"a*", "a/.b\n", "ba"}, {"a/**/b", "a/x/y/b", "a/b"}, {"?", "é", "ee"},
		{"a.c+(d)$", "a.c+(d)$", "abccd"}, {"[ab]", "b", "c"}, {"[a-c]", "b", "-"}, {"[!a-c]", "/", "b"}, {"[^a]", "^", "b"}, {"[a!]", "!", "b"},
		{"[]]", "]", "["}, {"[!]]", "a", "]"}, {"[a-]", "-", "b"}, {"[-a]", "-", "0"}, {"[a-c-e]", "-", "d"}, {"[+--]", ",", "."}, {"[*]", "*", "a"},
		{"[", "[", ""}, {"[a", "[a", "a"}, {"[]", "[]", ""}, {"[!]", "[!]", "a"}, {"[[:alpha:]]", ":]", "b"},
		{`\*`, `\a`, "*"}, {`[\]`, `\`, "]"}, {`[\d]`, "d", "1"}, {"{a,b}", "{a,b}", "a"},
	} {
		if !Glob(c[0], c[1]) || Glob(c[0], c[2]) {
			t.Errorf("%s: want a match of %q and none of %q", c[0], c[1], c[2])
		}
	}
}
