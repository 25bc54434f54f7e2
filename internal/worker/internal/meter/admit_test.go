package meter

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

func TestARequestUnpacksToAtMost32MiB(t *testing.T) {
	mebibyte := make([]byte, 1<<20)
	var gzipped bytes.Buffer
	packer := gzip.NewWriter(&gzipped)
	_, _ = packer.Write(mebibyte)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil || packer.Close() != nil {
		t.Fatal(err)
	}
	for encoding, piece := range map[string][]byte{"identity": mebibyte, "gzip": gzipped.Bytes(), "zstd": encoder.EncodeAll(mebibyte, nil)} {
		for mb, want := range map[int]int{32: 0, 1024: http.StatusRequestEntityTooLarge} {
			pieces := make([]io.Reader, mb)
			for i := range pieces {
				pieces[i] = bytes.NewReader(piece)
			}
			r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/chat/completions", io.MultiReader(pieces...))
			r.Header.Set("Content-Encoding", encoding)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			body, refused := (&call{r: r}).read("/v1")
			runtime.ReadMemStats(&after)
			if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 256 || want == 0 && len(body) != mb<<20 || want != 0 && (refused == nil || refused.status != want) {
				t.Errorf("%d MiB as %s: got %d bytes and %+v, with %d MB", mb, encoding, len(body), refused, used)
			}
		}
	}
}
