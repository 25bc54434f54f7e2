package layer

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
)

// mostLinked bounds the memory for files whose other names are still to come.
// Past it, each name gets a copy.
const mostLinked = 32 << 20

// A Writer writes the archive of a checkpoint, folder by folder. Its paths are
// clean and absolute.
type Writer struct {
	ctx      context.Context // of one archive
	buffered *bufio.Writer
	archive  *tar.Writer
	room     int64
	buffer   []byte

	waiting []*tar.Header // folders that are written once something in them is
	first   map[inode]string
	linked  int // bytes in first
}

// An inode's number alone may be that of another file by now.
type inode struct {
	device, number uint64
	size, modified int64
}

// NewWriter returns a writer for files of at most so many bytes, counted as Tree.Size is.
func NewWriter(ctx context.Context, to io.Writer, room int64) *Writer {
	buffered := bufio.NewWriterSize(to, 1<<18)
	return &Writer{ctx: ctx, buffered: buffered, archive: tar.NewWriter(buffered), room: room, buffer: make([]byte, 1<<16), first: map[inode]string{}}
}

// Close ends an archive that is whole.
func (w *Writer) Close() error { return errors.Join(w.archive.Close(), w.buffered.Flush()) }

// Folder writes a folder, and has fill write what is in it. Unless it is to be
// kept, it is left out if that is nothing.
func (w *Writer) Folder(at string, owner Owner, modified time.Time, keep bool, fill func() error) error {
	h := Header(at, tar.TypeDir, owner, modified)
	if h.Name += "/"; keep {
		if err := w.write(h, tiers.SmallestFile); err != nil {
			return err
		}
		return fill()
	}
	w.waiting = append(w.waiting, h)
	err := fill()
	w.waiting = w.waiting[:max(0, len(w.waiting)-1)]
	return err
}

// Whiteout writes that a path was removed.
func (w *Writer) Whiteout(at string) error {
	return w.write(&tar.Header{Name: path.Join(path.Dir(at), whiteout+path.Base(at))[1:], Typeflag: tar.TypeReg}, tiers.SmallestFile)
}

// Opaque writes that a folder hides what the layers below have in it.
func (w *Writer) Opaque(dir string) error {
	return w.write(&tar.Header{Name: path.Join(dir, opaque)[1:], Typeflag: tar.TypeReg}, 0)
}

// File writes a regular file that is open for reading, or a link that is open as
// a path. A file gets the length that info has, with zeros if it has shrunk since.
func (w *Writer) File(at string, owner Owner, file *os.File, info fs.FileInfo) (err error) {
	h := Header(at, tar.TypeReg, owner, info.ModTime())
	if info.Mode()&fs.ModeSymlink != 0 {
		if h.Linkname, err = Target(file); err != nil {
			return err
		}
		h.Typeflag = tar.TypeSymlink
		return w.write(h, tiers.SmallestFile)
	}
	st := info.Sys().(*syscall.Stat_t)
	id := inode{st.Dev, st.Ino, info.Size(), info.ModTime().UnixNano()}
	if first := w.first[id]; first != "" && first != h.Name {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return w.write(h, tiers.SmallestFile)
	}
	if st.Nlink > 1 && w.linked < mostLinked {
		const overhead = 100
		w.first[id], w.linked = h.Name, w.linked+len(h.Name)+overhead
	}
	h.Size = info.Size()
	err = w.write(h, max(h.Size, tiers.SmallestFile))
	for left := h.Size; left > 0 && err == nil; {
		part := w.buffer[:min(left, int64(len(w.buffer)))]
		n, failure := io.ReadFull(file, part)
		if failure != nil && !errors.Is(failure, io.EOF) && !errors.Is(failure, io.ErrUnexpectedEOF) {
			return failure
		}
		clear(part[n:])
		if _, err = w.archive.Write(part); err == nil {
			left, err = left-int64(len(part)), w.ctx.Err()
		}
	}
	return err
}

// Target reads a link that is open as a path.
func Target(link *os.File) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(int(link.Fd()), "", target[:])
	return string(target[:max(n, 0)]), err
}

func (w *Writer) write(h *tar.Header, cost int64) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if err := Fits(h, cost, w.room); err != nil {
		return err
	}
	w.room -= cost
	headers := append(w.waiting, h) //nolint:gocritic // waiting is emptied
	w.waiting = nil
	for _, h := range headers {
		if err := w.archive.WriteHeader(h); err != nil {
			return err
		}
	}
	return nil
}
