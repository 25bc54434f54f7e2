package firecracker

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"
	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/layer"
)

const (
	// treeFolder is where a root disk has the root, apart from the disk's own lost+found.
	treeFolder = "tree"
	// largestDisk only sets how much room the tables of a read-only disk get.
	largestDisk = 1 << 40
	deepest     = 512
)

var errNoRoom = errors.New("too many bytes")

// A packer copies host files to a read-only disk. A job may be changing them, so
// it opens each through its folder and follows no link.
type packer struct {
	ctx     context.Context // of one writeDisk
	archive *tar.Writer
	room    int64
	hidden  []fs.FileInfo
	first   map[[2]uint64]string // the name of each file that is there, by device and inode

	// These are about the present tree.
	ofImage bool
	owner   int // whose private files are copied too; -1 for nobody's
	// withholds, unless nil, says what to leave empty, by its name on the disk. The guest covers that.
	withholds func(at string, folder bool) bool
}

// writeDisk makes a disk of at most so many bytes of files, and returns its size.
// It leaves the hidden folders empty.
func writeDisk(ctx context.Context, at string, room int64, hidden []string, fill func(*packer) error) (int64, error) {
	disk, err := os.OpenFile(at, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return 0, err
	}
	r, w := io.Pipe()
	buffered := bufio.NewWriterSize(w, 1<<20)
	p := &packer{ctx: ctx, archive: tar.NewWriter(buffered), room: room, first: map[[2]uint64]string{}}
	for _, dir := range hidden {
		if info, err := os.Stat(dir); err == nil {
			p.hidden = append(p.hidden, info)
		}
	}
	filled := make(chan error, 1)
	go func() {
		err := fill(p)
		if err == nil {
			err = errors.Join(p.archive.Close(), buffered.Flush())
		}
		w.CloseWithError(err)
		filled <- err
	}()
	err = tar2ext4.ConvertTarToExt4(r, disk, tar2ext4.MaximumDiskSize(min(2*room+1<<30, largestDisk)))
	r.CloseWithError(err)
	if failure := <-filled; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		err = failure
	}
	size, sizeErr := disk.Seek(0, io.SeekEnd)
	return size, errors.Join(err, sizeErr, disk.Chmod(0o644), disk.Close())
}

// addImage adds an unpacked image, with the owners that the guest's jobs will see.
func (p *packer) addImage(root string) error {
	p.ofImage = true
	return p.addTree(root, treeFolder)
}

// addHost adds a host path that has no links on the way. If private is set it takes
// what the owner of that path can read, and otherwise what all can. Root owns the copies.
func (p *packer) addHost(source, at string, private bool) error {
	var st unix.Stat_t
	if p.ofImage, p.owner = false, -1; private && unix.Lstat(source, &st) == nil {
		p.owner = int(st.Uid)
	}
	return p.addTree(source, at)
}

func (p *packer) addTree(source, at string) error {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	parent, err := unix.Openat2(unix.AT_FDCWD, path.Dir(source), how)
	if err != nil {
		return &fs.PathError{Op: "open", Path: source, Err: err}
	}
	defer unix.Close(parent)
	return p.add(parent, source, at, 0)
}

func (p *packer) add(parent int, source, at string, depth int) error {
	if err := p.ctx.Err(); err != nil {
		return err
	}
	file, info := open(parent, source)
	if file == nil { // gone, closed to the worker, or a socket or the like
		if p.ofImage {
			return fmt.Errorf("cannot read %s in the image", at)
		}
		return nil
	}
	defer file.Close()
	st := info.Sys().(*syscall.Stat_t)
	closed := info.Mode()&0o004 == 0 || info.IsDir() && info.Mode()&0o001 == 0
	if !p.ofImage && (int(st.Uid) != p.owner && closed || info.Mode()&fs.ModeNamedPipe != 0) {
		return nil
	}
	if p.withholds != nil && p.withholds(at, info.IsDir()) {
		return p.addEmpty(at, info.IsDir())
	}
	header, err := p.describe(file, info, source, at)
	if err != nil {
		return err
	}
	if p.room -= max(header.Size, tiers.SmallestFile); p.room < 0 || depth > deepest {
		return errNoRoom
	}
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeReg {
		if _, err = io.CopyN(p.archive, file, header.Size); errors.Is(err, io.EOF) {
			err = fmt.Errorf("%s changed while it was copied", source)
		}
		return err
	}
	if !info.IsDir() || slices.ContainsFunc(p.hidden, func(h fs.FileInfo) bool { return os.SameFile(h, info) }) {
		return nil
	}
	names, err := file.Readdirnames(-1)
	for _, name := range names {
		if err == nil {
			err = p.add(int(file.Fd()), path.Join(source, name), path.Join(at, name), depth+1)
		}
	}
	return err
}

func (p *packer) addEmpty(at string, folder bool) error {
	if p.room -= tiers.SmallestFile; p.room < 0 {
		return errNoRoom
	}
	header := &tar.Header{Name: at, Typeflag: tar.TypeReg, Format: tar.FormatGNU}
	if folder {
		header.Typeflag = tar.TypeDir
	}
	return p.archive.WriteHeader(header)
}

// open opens a folder or regular file for reading, and a link or pipe as a path.
func open(parent int, source string) (*os.File, fs.FileInfo) {
	fd, err := unix.Openat(parent, path.Base(source), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil
	}
	handle := os.NewFile(uintptr(fd), source)
	info, err := handle.Stat()
	if err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeNamedPipe) != 0 {
		return handle, info
	}
	defer handle.Close()
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return nil, nil
	}
	if fd, err = unix.Open(fmt.Sprint("/proc/self/fd/", fd), unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, nil
	}
	return os.NewFile(uintptr(fd), source), info
}

func (p *packer) describe(file *os.File, info fs.FileInfo, source, at string) (*tar.Header, error) {
	st := info.Sys().(*syscall.Stat_t)
	// Whole seconds, and not rounded: Python compares them with those in its caches.
	h := &tar.Header{Name: at, Mode: int64(st.Mode & 0o7777), ModTime: info.ModTime().Truncate(time.Second), Format: tar.FormatGNU}
	if p.ofImage {
		owner := layer.OwnerOf(source, info)
		h.Uid, _ = ids.All.Host(owner.UID)
		h.Gid, _ = ids.All.Host(owner.GID)
		h.Mode = int64(owner.Mode)
	}
	inode := [2]uint64{st.Dev, st.Ino}
	switch mode := info.Mode(); {
	case mode.IsDir():
		h.Typeflag = tar.TypeDir
	case mode&fs.ModeNamedPipe != 0:
		h.Typeflag = tar.TypeFifo
	case mode&fs.ModeSymlink != 0:
		target, err := layer.Target(file)
		if err != nil {
			return nil, err
		}
		h.Typeflag, h.Linkname = tar.TypeSymlink, target
	case p.first[inode] != "":
		h.Typeflag, h.Linkname = tar.TypeLink, p.first[inode]
	default:
		if h.Typeflag, h.Size = tar.TypeReg, info.Size(); st.Nlink > 1 {
			p.first[inode] = at
		}
	}
	return h, nil
}
