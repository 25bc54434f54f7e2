package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate returns a file that takes up space in a folder until it is closed, or
// nil if the file system cannot make one.
func allocate(dir string, size int64) *os.File {
	f, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil
	}
	if unix.Fallocate(int(f.Fd()), 0, 0, size) != nil {
		_ = f.Close()
		return nil
	}
	return f
}
