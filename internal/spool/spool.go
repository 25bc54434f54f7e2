// Package spool makes temporary files that have no name, and so go with the
// process however that ends.
package spool

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"sbx/internal/input"
)

// File is written at its end and read anywhere.
type File struct {
	file *os.File
	Size int64 // lowering it discards the end
}

// New returns an empty one.
func New() (*File, error) {
	f, err := createNameless(filepath.Join(os.TempDir(), "sbx-"+rand.Text()))
	return &File{file: f}, explain(err)
}

func (s *File) Write(p []byte) (int, error) {
	n, err := s.file.WriteAt(p, s.Size)
	s.Size += int64(n)
	return n, explain(err)
}

// Section reads a part of the file.
func (s *File) Section(offset, size int64) *io.SectionReader {
	return io.NewSectionReader(s.file, offset, size)
}

// Close frees the file.
func (s *File) Close() error { return s.file.Close() }

func explain(err error) error {
	if err == nil {
		return nil
	}
	return input.WithHint(fmt.Errorf("cannot write a temporary file: %w", err), "set TMPDIR to a writable folder that has room")
}
