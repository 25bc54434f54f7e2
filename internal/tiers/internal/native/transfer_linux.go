package native

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
)

// deepestFolder bounds the descriptors that one transfer holds.
const deepestFolder = 256

// Get implements the method of tiers.Lasting.
func (r *Runner) Get(ctx context.Context, from tiers.Place, archive io.Writer) error {
	h, err := r.openHand(ctx, from.User)
	if err != nil {
		return err
	}
	defer h.close()
	out := tar.NewWriter(archive)
	if err := h.pack(out, from.Path, ".", 0); err != nil {
		return err
	}
	return out.Close()
}

// pack writes what is at a path. Only at the top is a link followed, and a
// special file an error.
func (h *hand) pack(out *tar.Writer, at, name string, depth int) error {
	if depth > deepestFolder {
		return &fs.PathError{Op: "read", Path: at, Err: unix.ENAMETOOLONG}
	}
	flags := unix.O_RDONLY
	if depth > 0 {
		flags |= unix.O_NOFOLLOW
		target, info, err := h.look(at)
		switch {
		case errors.Is(err, fs.ErrNotExist): // removed since it was listed
			return nil
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return out.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777, ModTime: info.ModTime()})
		case !info.IsDir() && !info.Mode().IsRegular():
			return nil
		}
	}
	file, info, err := h.openPlain(at, flags, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(info.Mode().Perm()), Size: info.Size(), ModTime: info.ModTime()}
	if !info.IsDir() {
		if err = out.WriteHeader(header); err == nil {
			_, err = io.CopyN(out, file, info.Size())
		}
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%s got shorter while it was read", at)
		}
		return err
	}
	header.Typeflag, header.Name, header.Size = tar.TypeDir, name+"/", 0
	names, err := file.Readdirnames(-1)
	if err = cmp.Or(err, out.WriteHeader(header)); err != nil {
		return err
	}
	slices.Sort(names)
	for _, child := range names {
		if err := h.pack(out, at+"/"+child, path.Join(name, child), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Put implements the method of tiers.Lasting.
func (r *Runner) Put(ctx context.Context, to tiers.Place, archive io.Reader, room int64) error {
	h, err := r.openHand(ctx, to.User)
	if err != nil {
		return err
	}
	defer h.close()
	top := to.Path
	if to.Name != "" && (strings.HasSuffix(top, "/") || h.isFolder(top)) {
		top = strings.TrimSuffix(top, "/") + "/" + to.Name
	}
	made := "" // the folder of the last entry
	return tiers.EachEntry(archive, func(header *tar.Header, content io.Reader) error {
		at := top
		if header.Name != "." {
			at += "/" + header.Name
		}
		if room += h.replaced(at, header) - max(header.Size, tiers.SmallestFile); room < 0 {
			return &fs.PathError{Op: "write", Path: at, Err: unix.EDQUOT}
		}
		if parent := path.Dir(strings.TrimSuffix(at, "/")); parent != made {
			if err := h.makeFolders(parent, 0o755); err != nil {
				return err
			}
			made = parent
		}
		return h.unpack(at, header, content)
	})
}

// replaced returns the space of the file that an entry will write over. Small ones are not worth the look.
func (h *hand) replaced(at string, header *tar.Header) int64 {
	const small = 64 << 10
	if header.Size > small {
		if _, info, err := h.look(at); err == nil && info.Mode().IsRegular() {
			return min(info.Sys().(*syscall.Stat_t).Blocks*512, header.Size)
		}
	}
	return 0
}

func (h *hand) unpack(at string, header *tar.Header, content io.Reader) error {
	mode := int(header.FileInfo().Mode().Perm())
	switch header.Typeflag {
	case tar.TypeDir:
		return h.makeFolders(at, mode|0o700)
	case tar.TypeSymlink:
		s := h.stub.Script()
		s.Try(unix.SYS_UNLINKAT, unix.AT_FDCWD, at, 0)
		s.Call("link", unix.SYS_SYMLINKAT, header.Linkname, unix.AT_FDCWD, at)
		return h.about(at, h.stub.Run(s))
	}
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC
	file, info, err := h.openPlain(at, flags, mode)
	if errors.Is(err, unix.EACCES) && header.Name != "." { // as cp -f does, or no repository could be copied twice
		s := h.stub.Script()
		if s.Call("remove", unix.SYS_UNLINKAT, unix.AT_FDCWD, at, 0); h.stub.Run(s) == nil {
			file, info, err = h.openPlain(at, flags, mode)
		}
	}
	if err != nil {
		return err
	}
	if had := int(info.Mode().Perm()); mode&^had&0o100 != 0 {
		s := h.stub.Script()
		s.Try(unix.SYS_FCHMOD, file, had|mode&0o111)
		err = h.about(at, h.stub.Run(s))
	}
	if err == nil {
		_, err = io.Copy(struct{ io.Writer }{file}, content)
	}
	return cmp.Or(err, file.Close())
}
