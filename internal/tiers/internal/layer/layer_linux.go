package layer

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"sbx/internal/packed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/scratch"
)

// mostTimed bounds the memory for folders whose times are still to be set.
const mostTimed = 32 << 20

// A Tree is the root of an image. Nothing else may change it meanwhile.
type Tree struct {
	Root string // with no links on the way there
	IDs  ids.Map
	// Size counts the bytes that were written, which may not pass Room.
	Size, Room int64

	// These are about the present layer, and go by host paths.
	fresh map[digest]bool // what it has made, and the folders above that
	times map[string]time.Time
	timed int // bytes of the paths in times
}

// A digest stands for a path, which a layer can make as long as it likes.
type digest [sha256.Size]byte

func digestOf(at string) digest { return sha256.Sum256([]byte(at)) }

// Begin makes the root.
func (t *Tree) Begin() error { return t.folder(t.Root) }

// ApplyFile applies a layer that may be compressed.
func (t *Tree) ApplyFile(ctx context.Context, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := packed.Open(file)
	if err != nil {
		return malformed(err)
	}
	defer content.Close()
	t.fresh, t.times = map[digest]bool{}, map[string]time.Time{}
	// Headers that describe no entry count for nothing below, and could come without end.
	const withHeaders = 3
	in := &source{ctx: ctx, from: content, room: withHeaders * min(t.Room, math.MaxInt64/withHeaders)}
	for archive := tar.NewReader(in); ctx.Err() == nil; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return t.dateFolders()
		} else if stop := in.stopped(); stop != nil {
			return stop
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return malformed(err)
		}
		if err := t.charge(header); err != nil {
			return err
		}
		if err := t.apply(header, archive); err != nil {
			return cmp.Or(in.stopped(), blame(header, err))
		}
	}
	return ctx.Err()
}

// charge counts an entry before it is written.
func (t *Tree) charge(header *tar.Header) error {
	if t.Size += max(min(header.Size, t.Room), tiers.SmallestFile); t.Size > t.Room {
		return ErrNoRoom
	}
	return nil
}

// blame words the error of an entry without the host's paths.
func blame(header *tar.Header, err error) error {
	if errors.Is(err, ErrNoRoom) {
		return ErrNoRoom
	}
	errno := unix.Errno(0)
	if errors.As(err, &errno) {
		err = errno
	}
	err = fmt.Errorf("%.200q: %w", header.Name, err)
	switch errno {
	case 0, unix.ENOENT, unix.ENOTDIR, unix.EEXIST, unix.ELOOP, unix.ENAMETOOLONG, unix.EPERM, unix.EINVAL:
		return malformed(err)
	}
	return err
}

// locate returns the host path of a name, with links followed in all but its last part.
func (t *Tree) locate(name string) (string, error) {
	dir, base := path.Split(path.Clean("/" + name))
	dir, err := securejoin.SecureJoin(t.Root, dir)
	return path.Join(dir, base), err
}

func (t *Tree) apply(header *tar.Header, content io.Reader) error {
	at, err := t.locate(header.Name)
	if err != nil {
		return err
	}
	dir, base := path.Dir(at), path.Base(at)
	switch hidden, hides := strings.CutPrefix(base, whiteout); {
	case header.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case at == t.Root && header.Typeflag != tar.TypeDir:
		return errors.New("the root must be a folder")
	case at == t.Root:
		return t.describe(at, header)
	case base == opaque:
		t.keep(dir)
		return errors.Join(t.folder(dir), t.prune(dir))
	case hides && (hidden == "" || hidden == "." || hidden == ".."):
		return errors.New("a whiteout must name an entry of its folder")
	case hides:
		return t.prune(path.Join(dir, hidden))
	}
	if err := t.folder(dir); err != nil {
		return err
	}
	t.keep(at)
	if info, err := os.Lstat(at); err == nil && info.IsDir() && header.Typeflag == tar.TypeDir {
		return t.describe(at, header)
	}
	if err := remove(at); err != nil { // not written through, as it may have other names
		return err
	}
	return t.create(at, header, content)
}

func (t *Tree) create(at string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeDir:
		err = scratch.MakeDir(at, 0o700)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		err = write(at, content)
	case tar.TypeSymlink:
		err = os.Symlink(header.Linkname, at)
	case tar.TypeFifo:
		err = unix.Mkfifo(at, 0o600)
	case tar.TypeLink:
		target, err := t.locate(header.Linkname)
		if err != nil {
			return err
		}
		return os.Link(target, at)
	default: // a sandbox has its own devices
		return nil
	}
	if err != nil {
		return err
	}
	return t.describe(at, header)
}

func write(at string, content io.Reader) error {
	file, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// folder makes a folder that no entry describes, and those above it.
func (t *Tree) folder(at string) error {
	if info, err := os.Lstat(at); err == nil && info.IsDir() {
		return nil
	}
	if at != t.Root {
		if err := t.folder(path.Dir(at)); err != nil {
			return err
		} else if t.Size+tiers.SmallestFile > t.Room {
			return ErrNoRoom
		}
	}
	if err := scratch.MakeDir(at, 0o700); err != nil {
		return err
	}
	t.Size += tiers.SmallestFile
	return t.own(at, Owner{Mode: 0o755}, tar.TypeDir)
}

func (t *Tree) describe(at string, header *tar.Header) error {
	if err := t.own(at, Owner{header.Uid, header.Gid, uint32(header.Mode) & 0o7777}, header.Typeflag); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		if t.times[at], t.timed = header.ModTime, t.timed+len(at); t.timed > mostTimed {
			return t.dateFolders()
		}
		return nil
	}
	return date(at, header.ModTime)
}

func date(at string, when time.Time) error {
	stamp, err := unix.TimeToTimespec(when)
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, at, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW)
}

// dateFolders comes last, since each entry changes the time of its folder.
func (t *Tree) dateFolders() error {
	for at, when := range t.times {
		// A later entry may have put a link on the way there.
		if now, err := t.locate(strings.TrimPrefix(at, t.Root)); err != nil || now != at {
			continue
		}
		if err := date(at, when); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
			return err
		}
	}
	t.times, t.timed = map[string]time.Time{}, 0
	return nil
}

func (t *Tree) keep(at string) {
	for ; len(at) >= len(t.Root) && !t.fresh[digestOf(at)]; at = path.Dir(at) {
		t.fresh[digestOf(at)] = true
	}
}

// prune removes what earlier layers have at a path.
func (t *Tree) prune(at string) error {
	if !t.fresh[digestOf(at)] {
		return remove(at)
	}
	if info, err := os.Lstat(at); err != nil || !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(at)
	for _, entry := range entries {
		if err == nil {
			err = t.prune(path.Join(at, entry.Name()))
		}
	}
	return err
}

func remove(at string) error {
	info, err := os.Lstat(at)
	switch {
	case err != nil:
		return nil // making it again will say what is wrong
	case info.IsDir():
		return scratch.RemoveAll(at)
	}
	return os.Remove(at)
}
