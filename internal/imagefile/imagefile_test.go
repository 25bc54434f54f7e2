package imagefile

import (
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"sbx/internal/input"
	"sbx/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// content checks the digest of each part of an image, and returns all their bytes.
func content(t *testing.T, source string) (all string) {
	t.Helper()
	image, err := Open(source)
	must(t, err)
	defer image.Close()
	var hasTop bool
	for sum, part := range image.Parts() {
		data, err := io.ReadAll(part)
		must(t, err)
		if fmt.Sprintf("%x", sha256.Sum256(data)) != sum {
			t.Errorf("%s: the part %s has other content", source, sum)
		}
		all, hasTop = all+string(data), hasTop || "sha256:"+sum == image.Digest
	}
	if !hasTop {
		t.Errorf("%s lacks its manifest", source)
	}
	return all
}

func checkRefused(t *testing.T, source, words string) {
	t.Helper()
	if _, err := Open(source); err == nil || input.HintOf(err) == "" || !strings.Contains(err.Error()+input.HintOf(err), words) {
		t.Errorf("%s: got %v, want %q", source, err, words)
	}
}

func TestOneOfSeveralImagesIsPickedByName(t *testing.T) {
	t.Chdir(t.TempDir())
	folder, err := layout.Write("layout", empty.Index)
	must(t, err)
	tagged := map[name.Reference]v1.Image{}
	for _, tag := range []string{"one", "two"} {
		image := testbed.Image(t, v1.Config{User: "user-" + tag}, testbed.Tar(t, testbed.File(tag, "")))
		must(t, folder.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag})))
		reference, err := name.ParseReference("task:" + tag)
		must(t, err)
		tagged[reference] = image
	}
	must(t, tarball.MultiRefWriteToFile("saved.tar", tagged))
	for _, source := range []string{"layout:two", "saved.tar:two", "saved.tar:task:two", "saved.tar:docker.io/library/task:two"} {
		if all := content(t, source); !strings.Contains(all, "user-two") || strings.Contains(all, "user-one") {
			t.Errorf("%s gave the wrong image", source)
		}
	}
	checkRefused(t, "layout", "it holds 2 images")
	checkRefused(t, "saved.tar:three", "task:two")
}

func TestDockersOlderArchives(t *testing.T) {
	t.Chdir(t.TempDir())
	layer := testbed.Tar(t, testbed.File("f", "in the layer"))
	config := fmt.Sprintf(`{"rootfs": {"diff_ids": ["sha256:%[1]x", "sha256:%[1]x"]}}`, sha256.Sum256(layer))
	write := func(list string) {
		must(t, os.WriteFile("old.tar", testbed.Tar(t, testbed.File("a/layer.tar", string(layer)), testbed.Symlink("b/layer.tar", "../a/layer.tar"),
			testbed.File("c.json", config), testbed.File("manifest.json", list)), 0o600))
	}
	write(`[{"Config": "c.json", "Layers": ["a/layer.tar", "b/layer.tar"]}]`)
	if n := strings.Count(content(t, "old.tar"), "in the layer"); n != 1 {
		t.Errorf("the layer is sent %d times", n)
	}
	for list, words := range map[string]string{
		`[{"Config": "c.json", "Layers": ["a/layer.tar", "../../etc/passwd"]}]`: "it lacks its file",
		`[{"Config": "c.json", "Layers": ["a/layer.tar"]}]`:                     "has 2 layers",
		`{}`: "manifest.json is not what an image has", `[]`: "it holds 0 images",
	} {
		write(list)
		checkRefused(t, "old.tar", words)
	}
	must(t, os.WriteFile("export.tar", layer, 0o600))
	checkRefused(t, "export.tar", "docker save")
}

func TestDigestsOtherThanSHA256(t *testing.T) {
	t.Chdir(t.TempDir())
	const config, refusal = "{}", `it has a digest of the kind "sha512", and sbx reads only sha256`
	long, short := fmt.Sprintf("%x", sha512.Sum512([]byte(config))), fmt.Sprintf("%x", sha256.Sum256([]byte(config)))
	write := func(name, list, text string, blobs ...string) {
		entries := []testbed.Entry{testbed.File(list, text), testbed.File("blobs/sha512/"+long, config), testbed.File("blobs/sha256/"+short, config)}
		for _, blob := range blobs {
			entries = append(entries, testbed.File(fmt.Sprintf("blobs/sha256/%x", sha256.Sum256([]byte(blob))), blob))
		}
		must(t, os.WriteFile(name, testbed.Tar(t, entries...), 0o600))
	}
	listed := func(manifest, architecture string) string {
		return fmt.Sprintf(`{"digest": "sha256:%x", "platform": {"os": "linux", "architecture": %q}}`, sha256.Sum256([]byte(manifest)), architecture)
	}
	other, usual := `{"config": {"digest": "sha512:`+long+`"}}`, `{"config": {"digest": "sha256:`+short+`"}}`

	write("layout.tar", "index.json", `{"manifests": [`+listed(other, "arm64")+`]}`, other)
	checkRefused(t, "layout.tar", refusal)

	saved := `{"rootfs": {"diff_ids": ["sha512:` + long + `"]}}`
	write("saved.tar", "manifest.json", fmt.Sprintf(`[{"Config": "blobs/sha256/%x", "Layers": ["blobs/sha512/%s"]}]`, sha256.Sum256([]byte(saved)), long), saved)
	checkRefused(t, "saved.tar", refusal)

	write("both.tar", "index.json", `{"manifests": [`+listed(other, "arm64")+`, `+listed(usual, "amd64")+`]}`, other, usual)
	if !strings.Contains(content(t, "both.tar"), usual) {
		t.Error("the platform that has sha256 digests was left out")
	}
}
