package hostview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestToolchainsOnPath(t *testing.T) {
	for _, c := range []struct{ name, files, path, want string }{
		{"a folder of scripts", "bin/x lib/secret", "bin", "bin"},
		{"cargo keeps its token", ".cargo/bin/x .cargo/credentials.toml", ".cargo/bin", ".cargo/bin"},
		{"local keeps its data", ".local/bin/x .local/lib/x .local/share/x", ".local/bin", ".local/bin .local/lib"},
		{"nvm", ".nvm/v20/bin/node .nvm/v20/lib/x .nvm/v20/etc/npmrc", ".nvm/v20/bin", ".nvm/v20/bin .nvm/v20/lib"},
		{"pyenv", ".pyenv/shims/python .pyenv/versions/3/bin/python", ".pyenv/shims", ".pyenv"},
		{"conda", "conda/bin/python conda/conda-meta/x", "conda/bin", "conda"},
		{
			"a venv in a project, and its base",
			"p/secret p/lib/x p/pyvenv.cfg p/bin/python>uv/3/bin/python3 uv/3/bin/python3 uv/3/lib/x uv/secret",
			"p/bin", "p/bin p/lib p/pyvenv.cfg uv/3/bin uv/3/lib",
		},
		{"a link to one program", "bin/x>work/x work/x work/secret", "bin", "bin work/x"},
		{"a part that leads elsewhere", "t/bin/x t/share>.ssh .ssh/key", "t/bin", "t/bin"},
		{"the home itself", "x", ".", ""},
		{"the data directory", "data/bin/x", "data/bin", ""},
		{"a missing folder", "", "absent", ""},
	} {
		home := t.TempDir()
		for file := range strings.FieldsSeq(c.files) {
			name, target, isLink := strings.Cut(file, ">")
			path := filepath.Join(home, name)
			err := os.MkdirAll(filepath.Dir(path), 0o755)
			if err == nil && isLink {
				err = os.Symlink(filepath.Join(home, target), path)
			} else if err == nil {
				err = os.WriteFile(path, nil, 0o755)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		dir := filepath.Join(home, c.path)
		view := New(dir+":.:/tmp:/", home, []string{filepath.Join(home, "data")})
		var got []string
		for _, share := range view.Toolchains {
			if Within(home, share.Path) || Within(share.Path, home) {
				got = append(got, strings.TrimPrefix(share.Path, home+"/"))
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if strings.HasPrefix(view.Path, dir+":") != (c.want != "") || strings.Contains(view.Path, ":.") {
			t.Errorf("%s: PATH is %s", c.name, view.Path)
		}
	}
}
