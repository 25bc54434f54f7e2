package seccomp

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"sbx/tiers"
	"sbx/tiers/internal/hostview"
)

// mountedIn is a sandbox with mounts in its workspace. The worker reaches the
// workspace from outside, where there are only the empty mount points: a file
// written there would not reach the job, and one read there is not the job's.
// No host file is in reach either way, so going by names is enough.
type mountedIn struct {
	tiers.Sandbox
	points []string // relative to the workspace
}

func (b mountedIn) WriteFile(ctx context.Context, name string, mode fs.FileMode, content io.Reader) error {
	clean := path.Clean(name)
	for _, point := range b.points {
		if hostview.Within(point, clean) && (clean != point || !mode.IsDir()) {
			return fmt.Errorf("filesystem_config.mounts has a host path at %s: %w", point, fs.ErrExist)
		}
	}
	return b.Sandbox.WriteFile(ctx, name, mode, content)
}

func (b mountedIn) Files() (fs.FS, error) {
	files, err := b.Sandbox.Files()
	if err != nil {
		return nil, err
	}
	return unlisted{files, b.points}, nil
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
