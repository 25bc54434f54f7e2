package capability

import (
	"fmt"
	"strings"
	"testing"

	"sbx/internal/input"
)

func TestGlobsMatchAsInPython(t *testing.T) {
	for _, c := range [][3]string{ // a glob, a text that it matches, and one that it does not
		{"abc", "abc", "ABC"}, {"b", "b", "abc"}, {"a", "a", "a\n"}, {"?*?", "ab", "a"}, {"a*", "a/.b\n", "ba"}, {"a/**/b", "a/x/y/b", "a/b"}, {"?", "é", "ee"},
		{"a.c+(d)$", "a.c+(d)$", "abccd"}, {"[ab]", "b", "c"}, {"[a-c]", "b", "-"}, {"[!a-c]", "/", "b"}, {"[^a]", "^", "b"}, {"[a!]", "!", "b"},
		{"[]]", "]", "["}, {"[!]]", "a", "]"}, {"[a-]", "-", "b"}, {"[-a]", "-", "0"}, {"[a-c-e]", "-", "d"}, {"[+--]", ",", "."}, {"[*]", "*", "a"},
		{"[", "[", ""}, {"[a", "[a", "a"}, {"[]", "[]", ""}, {"[!]", "[!]", "a"}, {"[[:alpha:]]", ":]", "b"},
		{`\*`, `\a`, "*"}, {`[\]`, `\`, "]"}, {`[\d]`, "d", "1"}, {"{a,b}", "{a,b}", "a"},
	} {
		if !match(c[0], c[1]) || match(c[0], c[2]) {
			t.Errorf("%s: want a match of %q and none of %q", c[0], c[1], c[2])
		}
	}
}

func TestAGlobThatCouldMatchNothingIsAnError(t *testing.T) {
	for section, c := range map[string]struct{ dead, alive []string }{
		"filesystem_config: {denied_paths: [%q]}": {
			[]string{"~/.ssh", "$HOME/.ssh", "[z-a]", "/a/../b", "../a", "/a//b", ".", "./", "/", `a\*`, "*.{pem,key}"},
			[]string{".ssh", "./secrets/", "/a b/*", "*~", "**/.env", "..a"},
		},
		"process_config: {denied_commands: [%q]}":  {[]string{"rm -rf", "~/bin/a", "[z-a]", "/bin/"}, []string{"mkfs*", "/usr/bin/*", "[", "g++"}},
		"process_config: {allowed_commands: [%q]}": {[]string{"git *", "./run.sh", strings.Repeat("a", 4097)}, []string{"python3.1?", strings.Repeat("a", 4096)}},
	} {
		for _, pattern := range c.dead {
			_, err := Parse("cap.yaml", fmt.Appendf(nil, section, pattern))
			if err == nil || !strings.Contains(err.Error(), "would match nothing") || !strings.Contains(err.Error(), "line 1") || input.HintOf(err) == "" {
				t.Errorf("%s: got %v", pattern, err)
			}
		}
		for _, pattern := range c.alive {
			parse(t, fmt.Sprintf(section, pattern))
		}
	}
}
