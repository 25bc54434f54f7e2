package scratch

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// shallow is how deep a path can go and still fit PATH_MAX, whatever its names.
const shallow = 8

// RemoveAll deletes a tree that no process is changing. Unlike os.RemoveAll it
// gets past folders without permissions, and needs only a few descriptors
// however deep the tree is: what lies too deep is moved up and deleted there.
func RemoveAll(top string) error {
	if err := removeTree(top, top, 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func removeTree(top, dir string, depth int) error {
	for {
		entries, err := someEntries(dir)
		if errors.Is(err, fs.ErrPermission) && os.Chmod(dir, 0o700) == nil {
			entries, err = someEntries(dir)
		}
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return os.Remove(dir)
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			err := os.Remove(path)
			if errors.Is(err, fs.ErrPermission) && os.Chmod(dir, 0o700) == nil {
				err = os.Remove(path)
			}
			switch {
			case err == nil || !entry.IsDir():
			case depth < shallow:
				err = removeTree(top, path, depth+1)
			default:
				err = errors.Join(os.Chmod(path, 0o700), os.Rename(path, filepath.Join(top, rand.Text())))
			}
			if err != nil {
				return err
			}
		}
	}
}

func someEntries(dir string) ([]fs.DirEntry, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(4096)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return entries, err
}
