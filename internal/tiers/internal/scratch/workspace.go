package scratch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

func (d *Dir) root() (root *os.Root, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.workspace == nil {
		at := d.Join(Workspace)
		if d.grading {
			at = d.Join(Grader)
		} else if d.Overlay != nil {
			at = fmt.Sprint("/proc/self/fd/", d.Overlay.Fd())
		}
		d.workspace, err = os.OpenRoot(at)
	}
	return d.workspace, err
}

// Files returns a view of the workspace that no link leads out of.
func (d *Dir) Files() (fs.FS, error) {
	root, err := d.root()
	if err != nil {
		return nil, err
	}
	if slices.Contains(d.Covered, ".") {
		return nil, fmt.Errorf("filesystem_config.denied_paths covers the workspace: %w", fs.ErrPermission)
	}
	if points := slices.Concat(d.Mounted, d.Covered); len(points) > 0 {
		return unlisted{root.FS(), points}, nil
	}
	return root.FS(), nil
}

// WriteFile implements the method of tiers.Sandbox.
func (d *Dir) WriteFile(name string, mode fs.FileMode, content io.Reader) error {
	clean := path.Clean(name)
	if d.Check != nil {
		if err := d.Check(clean); err != nil {
			return err
		}
	}
	for _, point := range d.Mounted {
		if strings.HasPrefix(clean+"/", point+"/") && (clean != point || !mode.IsDir()) {
			return fmt.Errorf("filesystem_config.mounts has a host path at %s: %w", point, fs.ErrExist)
		}
	}
	if d.Overlay != nil && d.Owner != nil && !d.grading {
		return asOwner(*d.Owner, func() error { return d.write(name, mode, content) })
	}
	return d.write(name, mode, content)
}

func (d *Dir) write(name string, mode fs.FileMode, content io.Reader) error {
	root, err := d.root()
	if err != nil {
		return err
	}
	if mode.IsDir() {
		return d.mkdirAll(root, name)
	}
	if err := d.mkdirAll(root, path.Dir(name)); err != nil {
		return err
	}
	create := func() error { return writeRegular(root, name, mode, content) }
	if mode&fs.ModeSymlink != 0 {
		const longestLink = 4096
		target, err := io.ReadAll(io.LimitReader(content, longestLink))
		if err != nil {
			return err
		}
		create = func() error { return root.Symlink(string(target), name) }
	} else if !mode.IsRegular() {
		return fmt.Errorf("%s: only files, folders and links can be written", name)
	}
	// Replacing, where writing through would follow a link or block on a pipe.
	if err = create(); errors.Is(err, fs.ErrExist) {
		if err = root.Remove(name); err == nil {
			err = create()
		}
	}
	if err != nil {
		return err
	}
	return d.giveIn(root, name)
}

func writeRegular(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

func (d *Dir) mkdirAll(root *os.Root, name string) error {
	if name == "." || name == "/" {
		return nil
	}
	if info, err := root.Stat(name); err == nil && info.IsDir() {
		return nil
	}
	if err := d.mkdirAll(root, path.Dir(name)); err != nil {
		return err
	}
	if err := root.Mkdir(name, 0o755); err != nil {
		return err
	}
	return d.giveIn(root, name)
}

func (d *Dir) giveIn(root *os.Root, name string) error {
	if d.Owner == nil {
		return nil
	}
	return root.Lchown(name, d.Owner.UID, d.Owner.GID)
}

// unlisted leaves mount points out of a walk.
type unlisted struct {
	fs.FS
	points []string
}

func (u unlisted) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(u.FS, dir)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(u.points, path.Join(dir, e.Name())) }), err
}

// Without these, package fs would open a file to look at it, and block on a pipe.

func (u unlisted) Stat(name string) (fs.FileInfo, error)  { return fs.Stat(u.FS, name) }
func (u unlisted) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(u.FS, name) }
func (u unlisted) ReadLink(name string) (string, error)   { return fs.ReadLink(u.FS, name) }
