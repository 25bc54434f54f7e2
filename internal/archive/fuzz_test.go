package archive

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe gives each path below a folder, with its type and its content or target.
func describe(t *testing.T, top string) (all string) {
	must(t, filepath.WalkDir(top, func(at string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.Readlink(at)
		if entry.Type().IsRegular() {
			data, _ := os.ReadFile(at)
			content = string(data)
		}
		all += fmt.Sprintf("%q %s %q\n", strings.TrimPrefix(at, top), entry.Type(), content)
		return nil
	}))
	return all
}

// FuzzUnpack has an entry for each line: a type, a name, and perhaps a space and a target.
// Nothing beside the target changes, no partial file stays, and what was unpacked survives another copy.
func FuzzUnpack(f *testing.F) {
	for _, script := range []string{
		"5.\n5a\n0a/\xff b\n2l a", "0.", "5.\n2up ..\n0up/beside/precious", "5.\n2up @\n0up/precious\n0up", "5.\n0@precious", "5.\n1h ../beside/precious\n0h", "5.\n0a\n5a",
	} {
		f.Add(script, uint16(0))
	}
	f.Add("5.\n0a", uint16(1))
	f.Fuzz(func(t *testing.T, script string, cut uint16) {
		// Should a name get out, it stays in the test's folder: @ is there, and no other way leads far.
		if strings.Count(script, "..") > 2 || strings.Contains(script, ".sbx-") || len(script) > 1000 {
			return
		}
		folder := t.TempDir()
		beside := filepath.Join(folder, "beside")
		must(t, os.Mkdir(beside, 0o700))
		must(t, os.WriteFile(filepath.Join(beside, "precious"), []byte("old"), 0o600))
		place := func(name string) string {
			if rest, ok := strings.CutPrefix(name, "@"); ok {
				return beside + "/" + rest
			}
			return strings.TrimLeft(name, "/")
		}
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for line := range strings.SplitSeq(script, "\n") {
			if name, target, _ := strings.Cut(line, " "); name != "" {
				if out.WriteHeader(&tar.Header{Typeflag: name[0], Name: place(name[1:]), Linkname: place(target), Size: 3}) == nil {
					_, _ = out.Write([]byte("new")) // only a file takes it
				}
			}
		}
		archive.Truncate(max(archive.Len()-int(cut), 0))

		before, err := describe(t, beside), Unpack(&archive, folder, "target")
		entries, _ := os.ReadDir(folder)
		if all := describe(t, folder); describe(t, beside) != before || len(entries) > 2 || strings.Contains(all, ".sbx-") || strings.Contains(all, `- "ne"`) {
			t.Fatalf("%v, and there is\n%s", err, all)
		}
		if err != nil {
			return
		}
		archive.Reset()
		must(t, Pack(&archive, filepath.Join(folder, "target")))
		must(t, Unpack(&archive, folder, "copy"))
		if got, want := describe(t, filepath.Join(folder, "copy")), describe(t, filepath.Join(folder, "target")); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	})
}

func TestAFileIsNoLargerThanWhatWasSent(t *testing.T) {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	// The writer leaves out the records of a sparse file, so they go by another name.
	records := map[string]string{"GNU.spares.size": "10000000", "GNU.spares.numblocks": "1", "GNU.spares.map": "0,0"}
	must(t, out.WriteHeader(&tar.Header{Name: ".", Typeflag: tar.TypeReg, PAXRecords: records}))
	folder := t.TempDir()
	err := Unpack(strings.NewReader(strings.ReplaceAll(archive.String(), "spares", "sparse")), folder, "target")
	if entries, _ := os.ReadDir(folder); err == nil || !strings.Contains(err.Error(), "sparse") || len(entries) > 0 {
		t.Errorf("got %v and %v", err, entries)
	}
}
