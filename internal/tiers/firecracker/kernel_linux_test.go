package firecracker

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"sbx/internal/tiers"
)

func write(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func gzipped(plain []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

// bzImage lays a payload out as x86's boot protocol does.
func bzImage(payload []byte) []byte {
	const setupSectors, offset = 2, 7
	head := make([]byte, (setupSectors+1)*512+offset)
	head[0x1f1] = setupSectors
	copy(head[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(head[0x248:], offset)
	binary.LittleEndian.PutUint32(head[0x24c:], uint32(len(payload)))
	return slices.Concat(head, payload, []byte("the unpacker"))
}

func TestAKernelIsUnpackedOrRefused(t *testing.T) {
	plain := []byte("\x7fELF Linux version 6.1.0-test (builder)")
	encoder, _ := zstd.NewWriter(nil)
	for i, file := range [][]byte{plain, gzipped(plain), bzImage(gzipped(plain)), bzImage(append(encoder.EncodeAll(plain, nil), "size"...))} {
		if kernel, version, err := readKernel(write(t, t.TempDir()+"/k", file)); !bytes.Equal(kernel, plain) || version != "6.1.0-test" {
			t.Errorf("file %d: got %q, %q, %v", i, kernel, version, err)
		}
	}
	for i, file := range [][]byte{nil, []byte("\x7fELF some program"), gzipped(plain)[:20], bzImage(gzipped(plain))[:0x260], bzImage(nil)} {
		if _, _, err := readKernel(write(t, t.TempDir()+"/k", file)); !errors.As(err, new(*tiers.Refusal)) {
			t.Errorf("file %d: got %v", i, err)
		}
	}
}

func TestModulesComeAfterThoseTheyNeed(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/fs/ext4.ko.gz", gzipped([]byte("ext4\x00depends=jbd2,built-in\x00")))
	write(t, dir+"/fs/jbd2.ko", []byte("jbd2\x00depends=crc-16\x00"))
	write(t, dir+"/lib/crc_16.ko", []byte("crc1\x00depends=ext4\x00"))
	write(t, dir+"/net/unwanted.ko", []byte("none"))
	modules, err := readModules(dir)
	var order string
	for _, module := range modules {
		order += string(module[:4]) + " "
	}
	if err != nil || order != "crc1 jbd2 ext4 " {
		t.Errorf("got %q, %v", order, err)
	}
}
