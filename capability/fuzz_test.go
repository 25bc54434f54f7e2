package capability

import (
	"path"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzPattern checks that no pattern makes the library panic, and that a text
// is found by its own escaped form.
func FuzzPattern(f *testing.F) {
	for _, seed := range []string{`(?P<q>['"])(x)(?P=q)\2`, `^(a)?b(?(1)>|!){,2}+`, "(?x) [^]a-c\\d] # c\n\\x41", `(?<!a)(?i:é)\Z`} {
		f.Add(seed, `'x'x ab>`)
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if !utf8.ValidString(pattern) || !utf8.ValidString(text) || len(text) > 1000 {
			return
		}
		if _, err := search(pattern, text); err != nil && strings.Contains(err.Error(), "cannot be used") {
			t.Errorf("got %v", err)
		}
		if found, err := search(`^`+regexp.QuoteMeta(text)+`\Z`, text); !found {
			t.Errorf("the text does not match itself: %v", err)
		}
	})
}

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
		if got := match(pattern, text); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
