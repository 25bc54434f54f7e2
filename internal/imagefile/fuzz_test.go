package imagefile

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sbx/internal/input"
	"sbx/internal/testbed"
)

// In these tests' records, #a and #b are the digests of two blobs.
var digests = strings.NewReplacer("#a", "sha256:"+strings.Repeat("a", 64), "#b", "sha256:"+strings.Repeat("b", 64))

// FuzzOpen checks that an image is refused with a hint, or else has its top record, and
// only parts that are named as uploads are and come from the archive.
func FuzzOpen(f *testing.F) {
	f.Add(false, `{"manifests":[{"digest":"#a"}]}`, `{"config":{"digest":"#b"},"layers":[{"digest":"#b"}]}`, `{}`, uint16(0))
	f.Add(false, `{"manifests":[{"digest":"#a","platform":{"os":"a"}},{"digest":"#b","platform":{}}]}`, `{"manifests":[{"digest":"#a"},{}]}`, `{"config":{"digest":"#b"}}`, uint16(0))
	f.Add(true, `[{"Config":"a","Layers":["b","../b"]}]`, `{"rootfs":{"diff_ids":["#b","#b"]}}`, "layer", uint16(0))
	f.Add(true, `[{"Config":"a","Layers":["b"]}]`, `{"rootfs":{"diff_ids":[null]}}`, "layer", uint16(0))
	f.Add(true, `[{"Config":"a","Layers":["b"]}]`, `{"rootfs":{"diff_ids":["sha512:`+strings.Repeat("c", 128)+`"]}}`, "layer", uint16(0))
	f.Add(true, `[{"Config":"a","Layers":["b"]}]`, `{"rootfs":{"diff_ids":["#b"]}}`, "\x1f\x8b\x08", uint16(1535))
	file, sha256Hex := filepath.Join(f.TempDir(), "image.tar"), regexp.MustCompile(`^[0-9a-f]{64}$`)
	f.Fuzz(func(t *testing.T, saved bool, top, a, b string, cut uint16) {
		list, blobA, blobB := "index.json", "blobs/sha256/"+strings.Repeat("a", 64), "blobs/sha256/"+strings.Repeat("b", 64)
		if saved {
			list = "manifest.json"
		}
		archive := testbed.Tar(t, testbed.Symlink("a", blobA), testbed.HardLink("b", blobB),
			testbed.File(list, digests.Replace(top)), testbed.File(blobA, digests.Replace(a)), testbed.File(blobB, digests.Replace(b)))
		must(t, os.WriteFile(file, archive[:max(len(archive)-int(cut), 0)], 0o600))
		image, err := Open(file)
		if err != nil {
			if input.HintOf(err) == "" {
				t.Errorf("no hint comes with %v", err)
			}
			return
		}
		defer image.Close()
		hasTop := false
		for sum, part := range image.Parts() {
			data, err := io.ReadAll(part)
			isTop := "sha256:"+sum == image.Digest
			if hasTop = hasTop || isTop; err != nil || !sha256Hex.MatchString(sum) || !isTop && string(data) != digests.Replace(a) && string(data) != digests.Replace(b) {
				t.Errorf("the part %q has %q: %v", sum, data, err)
			}
		}
		if !hasTop {
			t.Errorf("it lacks %s", image.Digest)
		}
	})
}

func TestWhatIsListedManyTimesIsReadOnce(t *testing.T) {
	const entries = 12
	index := func(of string) string {
		entry := `{"digest":"sha256:` + strings.Repeat(of, 64) + `"}`
		return `{"manifests":[` + strings.Repeat(entry+",", entries-1) + entry + `]}`
	}
	byLastLetter := map[byte]string{'n': index("a"), 'a': index("b"), 'b': index("c"), 'c': index("d"), 'd': digests.Replace(`{"config":{"digest":"#a"}}`)}
	reads := 0
	image := &Image{parts: map[string]part{}, files: func(name string) (part, bool) {
		reads++
		text := byLastLetter[name[len(name)-1]]
		return part{text: text, size: int64(len(text))}, name != "manifest.json"
	}}
	if err := image.read(""); err != nil || reads > entries {
		t.Errorf("got %v after %d reads", err, reads)
	}
}
