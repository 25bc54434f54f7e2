package capability

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/match"
)

func TestAnImageIsAReferenceOrAPathFromItsFile(t *testing.T) {
	dir := t.TempDir()
	if os.Mkdir(dir+"/laid", 0o700) != nil || os.WriteFile(dir+"/laid/oci-layout", nil, 0o600) != nil || os.Mkdir(dir+"/python", 0o700) != nil {
		t.Fatal("cannot make the folders")
	}
	here := func(name string) string { return filepath.Join(dir, name) }
	for text, want := range map[string]string{
		"python": "python", "docker://python:3.12": "python:3.12", "host:5000/a/b": "host:5000/a/b",
		"./python": here("python"), "oci:python:v1": here("python:v1"), "laid:v1": here("laid:v1"), "task.tar.gz": here("task.tar.gz"),
		" ": "image: is blank", "~/task.tar": "~ is not expanded", "Python": "is not the name of an image", "https://host/a": "is not the name of an image",
	} {
		c, err := Parse(here("cap.yaml"), []byte("image: '"+text+"'"))
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && (c.Image != want || match.ImagePath(c.Image) != filepath.IsAbs(want)) {
			t.Errorf("%s: got %+v, %v", text, c, err)
		}
	}
}
