package worker

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"sbx/internal/tiers"
	"sbx/jobs"
)

func TestArtifactGlobs(t *testing.T) {
	files := fstest.MapFS{}
	for name := range strings.FieldsSeq("a.txt b.log out/a.txt out/deep/b.txt outer/a.txt src/x/a.txt") {
		files[name] = &fstest.MapFile{}
	}
	files["long/"+strings.Repeat("n", longestName)] = &fstest.MapFile{}
	for glob, want := range map[string]string{
		"*.txt":            "a.txt",
		"out":              "out/a.txt out/deep/b.txt",
		"out/*.txt":        "out/a.txt",
		"out/*":            "out/a.txt out/deep/b.txt",
		"out/deep/b.txt":   "out/deep/b.txt",
		"**/a.txt":         "a.txt out/a.txt outer/a.txt src/x/a.txt",
		"*/x":              "src/x/a.txt",
		"{out,src/x}/a.*":  "out/a.txt src/x/a.txt",
		"out/**/b.[st]x?":  "out/deep/b.txt",
		"long":             "",
		"nothing/at/all/*": "",
	} {
		c := &collector{files: files, globs: []string{glob}, result: &jobs.Result{}, save: func(int, io.Reader) error { return nil }}
		if err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, _ error) error { return c.visit(name, entry) }); err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, artifact := range c.result.Artifacts {
			names = append(names, artifact.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %q, want %q", glob, got, want)
		}
	}
}

type unopenable struct{ err error }

func (u unopenable) Open(string) (fs.File, error) { return nil, u.err }

func TestALostSandboxDoesNotPassForAnUnreadableArtifact(t *testing.T) {
	for cause, want := range map[error]error{tiers.ErrLost: tiers.ErrLost, fs.ErrPermission: nil} {
		c := &collector{files: unopenable{cause}, result: &jobs.Result{}}
		if err := c.take("out"); !errors.Is(err, want) || (len(c.result.Warnings) == 1) != (want == nil) {
			t.Errorf("%v: got %v and %q", cause, err, c.result.Warnings)
		}
	}
}
