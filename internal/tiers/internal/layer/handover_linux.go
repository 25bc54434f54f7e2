package layer

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/scratch"
)

// A Leaver is the From of a handover between sandboxes that have roots of their own.
type Leaver interface {
	// Leave is tiers.Saver's Save for some folders, and those on the way to them. It
	// has room for what a job can write before it is killed at its limit.
	Leave(ctx context.Context, folders []string, archive io.Writer) error
}

// Left returns the archive of a handover as a checkpoint, which has no digest.
func Left(ctx context.Context, h *tiers.Handover) *tiers.Checkpoint {
	return &tiers.Checkpoint{Open: func() io.Reader {
		r, w := io.Pipe()
		done := make(chan struct{})
		go func() {
			defer close(done)
			w.CloseWithError(h.From.(Leaver).Leave(ctx, h.Folders, w))
		}()
		return leaving{r, done}
	}}
}

// Once a leaving is closed, its sandbox is no longer read.
type leaving struct {
	*io.PipeReader
	done <-chan struct{}
}

func (l leaving) Close() error {
	err := l.PipeReader.Close()
	<-l.done
	return err
}

// Inherit makes the tree a lower layer that has the folders of a handover, and all
// else from an unpacked checkpoint at base, unless that is empty. Whatever the archive
// says, it changes nothing outside those folders.
func (t *Tree) Inherit(ctx context.Context, base string, h *tiers.Handover) error {
	if err := t.Begin(); err != nil {
		return err
	}
	t.times = map[string]time.Time{}
	if base != "" {
		if err := t.borrow(ctx, base, h.Folders); err != nil {
			return err
		}
	}
	gate := &gate{folders: h.Folders, open: []string{"/"}, has: func(p string) bool { return isFolder(path.Join(t.Root, p)) }}
	if err := t.layAll(ctx, Left(ctx, h), gate.admits); err != nil {
		return err
	}
	for _, folder := range h.Folders {
		if at := path.Join(t.Root, folder); !h.Whole() && gate.entered[folder] {
			if err := scratch.CutLinks(at, folder); err != nil {
				return err
			}
		}
	}
	return t.dateFolders()
}

// MakeWay puts an empty folder in the place of a link at a path of an inherited tree,
// or of anything but a folder on the way there.
func MakeWay(root, p string) error {
	at, end := root, path.Join(root, p)
	for name := range strings.SplitSeq(p[1:], "/") {
		at = path.Join(at, name)
		info, err := os.Lstat(at)
		switch {
		case err != nil || IsWhiteout(info) || at == end && info.Mode()&fs.ModeSymlink == 0:
			return nil
		case !info.IsDir():
			st := info.Sys().(*syscall.Stat_t)
			return errors.Join(os.Remove(at), scratch.MakeDir(at, 0o755), MakeOpaque(at), os.Lchown(at, int(st.Uid), int(st.Gid)))
		}
	}
	return nil
}

func isFolder(at string) bool {
	info, err := os.Lstat(at)
	return err == nil && info.IsDir()
}

// borrow gives the tree the files of another, by hard links, less some folders.
func (t *Tree) borrow(ctx context.Context, base string, less []string) error {
	return filepath.WalkDir(base, func(from string, entry fs.DirEntry, err error) error {
		p := path.Join("/", strings.TrimPrefix(from, base))
		at := path.Join(t.Root, p)
		switch err = errors.Join(err, ctx.Err()); {
		case err != nil:
			return err
		case hostview.WithinAny(less, p) && entry.IsDir():
			return fs.SkipDir
		case hostview.WithinAny(less, p), p == "/":
			return nil
		case !entry.IsDir():
			return os.Link(from, at)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := scratch.MakeDir(at, 0o700); err != nil {
			return err
		}
		for _, name := range []string{OpaqueAttribute, originAttribute} {
			var value [16]byte
			if n, absent := unix.Lgetxattr(from, name, value[:]); absent == nil {
				err = errors.Join(err, unix.Lsetxattr(at, name, value[:n], 0))
			}
		}
		owner := OwnerOf(from, info)
		return errors.Join(err, t.describe(at, &tar.Header{Typeflag: tar.TypeDir, Uid: owner.UID, Gid: owner.GID, Mode: int64(owner.Mode), ModTime: info.ModTime()}))
	})
}

// A gate keeps an archive to some folders. An entry must lie in a folder that the
// archive has just described, so no link is ever on the way to one.
type gate struct {
	folders []string
	has     func(folder string) bool // the tree has it already
	open    []string                 // the last folder, and those above it
	entered map[string]bool          // of folders
}

func (g *gate) admits(header *tar.Header) bool {
	p := path.Clean("/" + header.Name)
	depth := slices.Index(g.open, path.Dir(p))
	if depth < 0 || p == "/" {
		return false
	}
	g.open = g.open[:depth+1]
	isFolder := header.Typeflag == tar.TypeDir && (!strings.HasPrefix(path.Base(p), whiteout) || header.PAXRecords[literalRecord] != "")
	inside := hostview.WithinAny(g.folders, path.Dir(p))
	leads := isFolder && slices.ContainsFunc(g.folders, func(folder string) bool { return hostview.Within(p, folder) })
	if isFolder && (inside || leads) {
		g.open = append(g.open, p)
	}
	switch {
	case inside:
		return header.Typeflag != tar.TypeLink || hostview.WithinAny(g.folders, path.Clean("/"+header.Linkname))
	case leads && slices.Contains(g.folders, p):
		if g.entered == nil {
			g.entered = map[string]bool{}
		}
		g.entered[p] = true
		return true
	}
	return leads && !g.has(p)
}
