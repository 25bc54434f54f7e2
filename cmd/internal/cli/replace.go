package cli

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// createBeside creates a temporary file that can be renamed to the target, which
// is what path leads to.
func createBeside(path string) (f *os.File, target string, err error) {
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	f, err = os.OpenFile(filepath.Join(filepath.Dir(target), ".sbx-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if failed := (*fs.PathError)(nil); errors.As(err, &failed) {
		failed.Path = path // the user knows no other
	}
	return f, target, err
}

// replaceFile replaces one in one step, so that it is never partial.
func replaceFile(path string, write func(io.Writer) error) error {
	if isStdout(path) {
		return write(os.Stdout)
	}
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	f, target, err := createBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // it is gone after the rename
	if old != nil {
		err = f.Chmod(old.Mode().Perm())
	}
	if err := errors.Join(err, write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), target)
}

func isStdout(path string) bool { return path == "-" || path == "/dev/stdout" }
