package snippet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/input"
)

func TestParseLanguage(t *testing.T) {
	for want, names := range map[Language]string{
		python: "python Python PYTHON3 py", javascript: "JavaScript node NodeJS js", ruby: "Ruby rb", bash: "BASH", sh: "sh Shell",
	} {
		for name := range strings.FieldsSeq(names) {
			if got, err := ParseLanguage(name); got != want || err != nil {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
	_, err := ParseLanguage("Cobol")
	if err == nil || err.Error() != "Unsupported language: Cobol" || !strings.Contains(input.HintOf(err), "python") {
		t.Errorf("got %v, with the hint %q", err, input.HintOf(err))
	}
}

func TestLanguageOfFile(t *testing.T) {
	for name, want := range map[string]Language{
		"a/b.PY": python, "x.mjs": javascript, "x.rb": ruby, "x.bash": bash, "x.sh": sh, "x.yaml": "", "py": "", "a.py/b": "",
	} {
		if got, ok := LanguageOfFile(name); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v", name, got, ok)
		}
	}
}

func TestInterpretersTakeNothingForAnOption(t *testing.T) {
	for l, code := range map[Language]string{
		python: "-1\nprint(6*7)", javascript: "-1\nconsole.log(6*7)", ruby: "-1\nputs 6*7",
		bash: "-x 2>/dev/null\necho $((6*7))", sh: "-x 2>/dev/null\necho $((6*7))",
	} {
		t.Run(string(l), func(t *testing.T) {
			if _, err := exec.LookPath(l.Inline("")[0]); err != nil {
				t.Skipf("this test runs the interpreter: %v", err)
			}
			dir, file := t.TempDir(), "-code"+l.Extension()
			if err := os.WriteFile(filepath.Join(dir, file), []byte(code), 0o600); err != nil {
				t.Fatal(err)
			}
			check := func(argv []string, want string) {
				cmd := exec.Command(argv[0], argv[1:]...)
				cmd.Dir = dir
				if out, err := cmd.Output(); err != nil || string(out) != want {
					t.Errorf("%q: got %q, %v", argv, out, err)
				}
			}
			check(l.Inline(code), "42\n")
			check(l.Inline(""), "")
			check(l.FromFile(file), "42\n")
		})
	}
}
