//go:build unix

package batchfile

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// listArchives returns the entries of each archive, by its checked digest.
func listArchives(t *testing.T, b *Bundle) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	for digest, r := range b.Uploads() {
		data, err := io.ReadAll(r)
		must(t, err)
		equal(t, fmt.Sprintf("%x", sha256.Sum256(data)), digest)
		for entries := tar.NewReader(bytes.NewReader(data)); ; {
			h, err := entries.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			content, err := io.ReadAll(entries)
			must(t, err)
			all[digest] = append(all[digest], fmt.Sprintf("%s %s %s%s", h.FileInfo().Mode(), h.Name, h.Linkname, content))
		}
	}
	return all
}

func TestUploadsArePackedOnceAndReproducibly(t *testing.T) {
	inFolder(t, files{"secret": "outside", "e/src/run": "#!", "e/src/lib/a": "A", "e/copy": "A", "e/last": "Z"})
	absolute, err := filepath.Abs("e/last")
	must(t, err)
	must(t, os.WriteFile("e/b.yaml", fmt.Appendf(nil, `
capability: {workdir: /app}
job:
  shell: a
  upload: [src/, src/lib/a, {from: copy, to: in/}, {from: ../e/src, to: /app}, {from: link, to: .}, %q]
`, absolute), 0o600))
	must(t, errors.Join(os.Chmod("e/src/run", 0o700), os.Symlink("../../secret", "e/src/out"), os.Symlink("copy", "e/link")))

	b := load(t, "e/b.yaml", Options{})
	archives := listArchives(t, b)
	equal(t, len(archives), 3)
	equal(t, listArchives(t, b), archives)
	got := map[string][]string{}
	for _, upload := range jobsOf(t, b)[0].Uploads {
		got[upload.To] = archives[upload.SHA256]
	}
	folder := []string{"drwxr-xr-x ./ ", "drwxr-xr-x ./lib/ ", "-rw-r--r-- ./lib/a A", "Lrwxrwxrwx ./out ../../secret", "-rwxr-xr-x ./run #!"}
	file := []string{"-rw-r--r-- . A"}
	equal(t, got, map[string][]string{"src": folder, ".": folder, "src/lib/a": file, "in/copy": file, "link": file, "last": {"-rw-r--r-- . Z"}})

	must(t, errors.Join(os.Chtimes("e/src/run", time.Unix(1, 0), time.Unix(1, 0)), os.Chmod("e/src/lib/a", 0o664)))
	equal(t, load(t, "e/b.yaml", Options{}).Key, b.Key)
	must(t, os.WriteFile("e/src/lib/a", []byte("B"), 0o600))
	if load(t, "e/b.yaml", Options{}).Key == b.Key {
		t.Error("the key ignores the uploaded bytes")
	}
}

func TestUploadRefusesAPipe(t *testing.T) {
	inFolder(t, files{"src/a": "", "b.yaml": "job: {shell: a, upload: src}"})
	must(t, syscall.Mkfifo("src/pipe", 0o600))
	_, err := Load("b.yaml", Options{})
	equal(t, fmt.Sprint(err), "b.yaml, line 1: job.upload: src/pipe is not a file, a folder or a link")
}
