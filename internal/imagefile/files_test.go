package imagefile

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestAnArchiveThatUnpacksOutOfAllProportionIsRefused(t *testing.T) {
	var bomb bytes.Buffer
	squeezer, _ := zstd.NewWriter(&bomb, zstd.WithEncoderConcurrency(1))
	for range 65 {
		_, _ = squeezer.Write(make([]byte, 1<<20))
	}
	_ = squeezer.Close()
	const wideWindow = "\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00" // a frame with one empty block, in 256 MiB
	for content, want := range map[string]string{bomb.String(): "more than 500 times its size", wideWindow: "window size exceeded"} {
		name := filepath.Join(t.TempDir(), "image.tar.zst")
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		image := &Image{}
		if _, err := image.unpack(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_ = image.Close()
	}
}
