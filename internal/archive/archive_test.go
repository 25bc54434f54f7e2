package archive

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// archiveOf makes one from lines: "NAME/" is a folder, "NAME -> TO" a link, "NAME => TO" a hard link, and any other a file.
func archiveOf(t *testing.T, entries ...string) *bytes.Buffer {
	t.Helper()
	var buffer bytes.Buffer
	out := tar.NewWriter(&buffer)
	for _, entry := range entries {
		header, content := &tar.Header{Name: entry, Mode: 0o644}, ""
		if name, to, ok := strings.Cut(entry, " -> "); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, to
		} else if name, to, ok := strings.Cut(entry, " => "); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, to
		} else if !strings.HasSuffix(entry, "/") {
			content, header.Size = "new", 3
		}
		if err := out.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		_, _ = out.Write([]byte(content))
	}
	_ = out.Close()
	return &buffer
}

func TestAHostileArchiveChangesNothingBesideItsTarget(t *testing.T) {
	for name, entries := range map[string][]string{
		"a parent":              {"./", "../precious"},
		"an absolute path":      {"./", "FOLDER/precious"},
		"a link to the parent":  {"./", "up -> ..", "up/precious"},
		"an absolute link":      {"./", "up -> FOLDER", "up/precious"},
		"a chain of links":      {"./", "a/", "a/b -> ..", "a/b/c -> ..", "c/precious"},
		"a hard link":           {"./", "same => ../precious", "same"},
		"a link at the top":     {". -> FOLDER", "precious"},
		"another name on top":   {"precious"},
		"a link for the folder": {"./", ". -> FOLDER", "precious"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			precious := filepath.Join(folder, "precious")
			if err := os.WriteFile(precious, []byte("old"), 0o600); err != nil {
				t.Fatal(err)
			}
			for i := range entries {
				entries[i] = strings.ReplaceAll(entries[i], "FOLDER", folder)
			}
			err := Unpack(archiveOf(t, entries...), folder, "target")
			if content, _ := os.ReadFile(precious); err == nil || string(content) != "old" {
				t.Errorf("the error is %v, and the file has %q", err, content)
			}
		})
	}
}

func TestAFileIsReplacedOnlyByAWholeOne(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "file"), []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	whole := archiveOf(t, ".").Bytes()
	for _, c := range []struct {
		size int
		want string
	}{{512 + 2, "old"}, {len(whole), "new"}} {
		err := Unpack(bytes.NewReader(whole[:c.size]), folder, "file")
		content, _ := os.ReadFile(filepath.Join(folder, "file"))
		if entries, _ := os.ReadDir(folder); string(content) != c.want || (err == nil) != (c.want == "new") || len(entries) != 1 {
			t.Errorf("%d bytes: the error is %v, the file has %q, and the folder %v", c.size, err, content, entries)
		}
	}
}
