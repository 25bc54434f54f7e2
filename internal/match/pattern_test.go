package match

import (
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
		if _, err := Search(pattern, text); err != nil && strings.Contains(err.Error(), "cannot be used") {
			t.Errorf("got %v", err)
		}
		if found, err := Search(`^`+regexp.QuoteMeta(text)+`\Z`, text); !found {
			t.Errorf("the text does not match itself: %v", err)
		}
	})
}

func TestPatternsMeanWhatTheyDoInPython(t *testing.T) {
	for _, c := range [][3]string{ // a pattern, a text in which it is found, and one in which it is not
		{`https?://(?!api\.)`, "http://evil", "http://api.x"}, {`(?<=a)b(?<!cb)`, "ab", "cb"}, {`(?i)\bdrop\b`, "a DROP", "dropped"},
		{`(?P<q>['"])(x)(?P=q)\2\1`, `'x'x'`, `'x"x'`}, {`^(?P<a><)?b(?(a)>|!)`, "<b>", "<b!"}, {`a\Z`, "a", "a\n"}, {`a$`, "a\n", "a\nb"},
		{`^a{,2}$`, "aa", "aaa"}, {`^a{x}{$`, "a{x}{", "a"}, {`^(ab)*+ab|c`, "c", "abab"}, {`^[a-c-[b]]`, "b]", "a"}, {`[[:alpha:]]`, ":]", "b"},
		{`^[]^]+$`, "]^", "a"}, {`\<a\>\_\'`, "<a>_'", "a"}, {`\U0001F600\x41\101\0`, "😀AA\x00", "A"}, {`^\d\w$`, "٣é", "a1"},
		{"(?xu) (a) \\ b # (c\n (d) \\2 [ ]", "a bdd ", "abdd "}, {`(?s)a.b(?#c)`, "a\nb", "ab"}, {`(?i:a)b`, "Ab", "AB"},
	} {
		for text, want := range map[string]bool{c[1]: true, c[2]: false} {
			if got, err := Search(c[0], text); got != want || err != nil {
				t.Errorf("%s in %q: got %v, %v", c[0], text, got, err)
			}
		}
	}
	for _, pattern := range []string{`[a`, `a)`, `*`, `a\`, `\p{L}`, `(?<n>a)`, `(?P=n)`, `\2`, `(?a)\w`, `\N{DASH}`, strings.Repeat("a", mostPatternBytes+1)} {
		if _, err := Search(pattern, "a"); err == nil {
			t.Errorf("%.20s compiles", pattern)
		}
	}
}

func TestRepeatsMayMultiplyToAMillion(t *testing.T) {
	for pattern, want := range map[string]bool{
		`a{1000000}`: true, `a{1000001}`: false, `a{,2000000}`: true, `a{99999999999999999999,}`: false,
		`(a{998}){1000}`: true, `(a{999}){1000}`: false, `b{500000}(a){1000}`: true, `b{500000}a{500001}`: false,
	} {
		if _, err := fromPython(pattern); (err == nil) != want {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func TestACacheCompilesOnceAndIsBounded(t *testing.T) {
	compiled := 0
	c := cache[string]{most: 3, compile: func(text string) (string, error) { compiled++; return text, nil }}
	for _, text := range strings.Fields("a b a b c d d") {
		if got, _ := c.get(text); got != text || len(c.known) > c.most {
			t.Errorf("%s: got %s, with %d kept", text, got, len(c.known))
		}
	}
	if compiled != 4 {
		t.Errorf("compiled %d times", compiled)
	}
}
