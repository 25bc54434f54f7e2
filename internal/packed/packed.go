// Package packed reads what may be compressed, going by its first bytes.
package packed

import (
	"bufio"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
)

// HeadSize is how many bytes tell the format.
const HeadSize = 10

var formats = []struct {
	magic string // in which ? is any byte
	open  func(io.Reader) (io.ReadCloser, error)
}{
	{"\x1f\x8b\x08", func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }},
	{"\x28\xb5\x2f\xfd", func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20)) // as the zstd command allows
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}},
	{"\xfd7zXZ\x00", func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := xz.NewReader(r, 0)
		return io.NopCloser(decoder), err
	}},
	{"BZh?1AY&SY", func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }},
	{"\x02\x21\x4c\x18", func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(lz4.NewReader(r)), nil }}, // as Linux has it
}

func matches(head []byte, magic string) bool {
	for i := range len(magic) {
		if i >= len(head) || head[i] != magic[i] && magic[i] != '?' {
			return false
		}
	}
	return true
}

// Is reports whether content that starts so is compressed.
func Is(head []byte) bool {
	for _, format := range formats {
		if matches(head, format.magic) {
			return true
		}
	}
	return false
}

// Open returns the plain content. Closing it does not close r.
func Open(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	head, _ := buffered.Peek(HeadSize) // an error comes again with the first read
	for _, format := range formats {
		if matches(head, format.magic) {
			return format.open(buffered)
		}
	}
	return io.NopCloser(buffered), nil
}
