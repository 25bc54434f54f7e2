package batchfile

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"sbx/internal/input"
)

// spool is a temporary file that is written at its end and read anywhere.
type spool struct {
	file *os.File
	size int64 // lowering it discards the end
}

func newSpool() (*spool, error) {
	f, err := createNameless(filepath.Join(os.TempDir(), "sbx-batch-"+rand.Text()))
	if err != nil {
		return nil, spoolError(err)
	}
	return &spool{file: f}, nil
}

func (s *spool) Write(p []byte) (int, error) {
	n, err := s.file.WriteAt(p, s.size)
	s.size += int64(n)
	if err != nil {
		return n, spoolError(err)
	}
	return n, nil
}

func (s *spool) section(offset, size int64) *io.SectionReader {
	return io.NewSectionReader(s.file, offset, size)
}

func (s *spool) close() error { return s.file.Close() }

func spoolError(err error) error {
	return input.WithHint(fmt.Errorf("cannot keep the batch in a temporary file: %w", err), "set TMPDIR to a writable folder that has room")
}
