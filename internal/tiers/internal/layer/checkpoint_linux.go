package layer

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/lazy"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/visible"
)

const (
	// OpaqueAttribute marks a folder that hides the layers below it.
	OpaqueAttribute = "user.overlay.opaque"
	// Without this, an overlay lists the whiteouts of a folder that only one layer has.
	originAttribute = "user.overlay.origin"
)

var sha256Hex = lazy.Regexp(`^[0-9a-f]{64}$`)

// CacheKey returns the name of what is made of a checkpoint, in a cache.
func CacheKey(what string, c *tiers.Checkpoint) (string, error) {
	if !sha256Hex().MatchString(c.SHA256) {
		return "", fmt.Errorf("%w: %.80q is no SHA-256", tiers.ErrBadCheckpoint, c.SHA256)
	}
	return what + "-" + c.SHA256, nil
}

// Unpack makes the tree a lower layer for overlays, with the files of a checkpoint.
// After an error it must not be used.
func (t *Tree) Unpack(ctx context.Context, c *tiers.Checkpoint) error {
	if err := t.Begin(); err != nil {
		return err
	}
	t.times = map[string]time.Time{}
	if err := t.layAll(ctx, c, func(*tar.Header) bool { return true }); err != nil {
		return err
	}
	return t.dateFolders()
}

func (t *Tree) layAll(ctx context.Context, c *tiers.Checkpoint, wanted func(*tar.Header) bool) error {
	return readCheckpoint(ctx, c, t.Room, io.Discard, func(header *tar.Header, content io.Reader) error {
		if err := t.charge(header); err != nil || !wanted(header) {
			return err
		}
		if err := t.lay(header, content); err != nil {
			return blame(header, err)
		}
		return nil
	})
}

// Copy copies the archive of a checkpoint, and returns the disk space that it takes
// when unpacked. Neither may pass room.
func Copy(ctx context.Context, to io.Writer, c *tiers.Checkpoint, room int64) (unpacked int64, _ error) {
	err := readCheckpoint(ctx, c, room, to, func(header *tar.Header, _ io.Reader) error {
		if unpacked += max(min(header.Size, room), 0) + tiers.SmallestFile; unpacked > room {
			return ErrNoRoom
		}
		return nil
	})
	return unpacked, err
}

// lay is apply for a layer that keeps its whiteouts. It takes no attribute from the
// archive, so nothing there can redirect an overlay.
func (t *Tree) lay(header *tar.Header, content io.Reader) error {
	if tooDeep(path.Clean("/" + header.Name)) {
		return unix.ENAMETOOLONG
	}
	at, err := t.locate(header.Name)
	if err != nil {
		return err
	}
	dir, base := path.Dir(at), path.Base(at)
	hidden, hides := strings.CutPrefix(base, whiteout)
	if hides = hides && header.PAXRecords[literalRecord] == ""; hides {
		if hidden == "" || hidden == "." || hidden == ".." {
			return errors.New("a whiteout must name an entry of its folder")
		}
		at = path.Join(dir, hidden)
	}
	if at == t.Root || hostview.WithinAny(visible.KernelFolders, strings.TrimPrefix(at, t.Root)) || !hides && !isKept(header.Typeflag) {
		return nil
	}
	if err := t.folder(dir); err != nil {
		return err
	}
	if hides && base == opaque {
		return MakeOpaque(dir)
	}
	header.Mode = harmless(header.Mode, header.Typeflag)
	if info, err := os.Lstat(at); !hides && err == nil && info.IsDir() && header.Typeflag == tar.TypeDir {
		return t.describe(at, header)
	}
	if err := remove(at); err != nil {
		return err
	}
	if hides {
		return errors.Join(unix.Mknod(at, unix.S_IFCHR, 0), unix.Lsetxattr(dir, originAttribute, nil, 0))
	}
	return t.create(at, header, content)
}

func isKept(kind byte) bool {
	return kind == tar.TypeDir || kind == tar.TypeReg || kind == tar.TypeSymlink || kind == tar.TypeLink
}

// IsWhiteout reports whether a file of an overlay's layer stands for a removed one.
func IsWhiteout(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && info.Sys().(*syscall.Stat_t).Rdev == 0
}

// MakeOpaque has a folder of an overlay's layer hide the layers below.
func MakeOpaque(at string) error {
	return os.NewSyscallError("setxattr", unix.Lsetxattr(at, OpaqueAttribute, []byte("y"), 0))
}

// IsOpaque reports whether a folder of an unpacked checkpoint hides the layers below.
func IsOpaque(at string) bool {
	_, err := unix.Lgetxattr(at, OpaqueAttribute, nil)
	return err == nil
}
