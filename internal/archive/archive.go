// Package archive moves a file or folder of this machine to and from a tar stream
// whose top entry is named ".".
package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Pack writes what is at a path, which may be a link. Below that, links are not
// followed, and special files are left out.
func Pack(w io.Writer, top string) error {
	info, err := os.Stat(top)
	if err != nil {
		return err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a folder", top)
	}
	buffer := bufio.NewWriterSize(w, 64<<10)
	out := tar.NewWriter(buffer)
	if err := pack(out, top, ".", info); err != nil {
		return err
	}
	return cmp.Or(out.Close(), buffer.Flush())
}

func pack(out *tar.Writer, at, name string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		if header.Linkname, err = os.Readlink(at); err != nil {
			return err
		}
		header.Typeflag = tar.TypeSymlink
		return out.WriteHeader(header)
	case info.Mode().IsRegular():
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		return packFile(out, at, header)
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return packFolder(out, at, header)
	}
	return nil
}

func packFile(out *tar.Writer, at string, header *tar.Header) error {
	file, err := os.Open(at)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	if _, err = io.CopyN(out, file, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s got shorter while it was read", at)
	}
	return err
}

func packFolder(out *tar.Writer, at string, header *tar.Header) error {
	entries, err := os.ReadDir(at)
	if err != nil {
		return err
	}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := pack(out, filepath.Join(at, entry.Name()), path.Join(header.Name, entry.Name()), info); err != nil {
			return err
		}
	}
	return nil
}

// Unpack writes an archive that is not trusted under a name in a folder, and makes
// that folder if need be. Nothing else in the folder changes, and a file is replaced
// only by a whole one.
func Unpack(r io.Reader, folder, name string) error {
	in := tar.NewReader(r)
	top, err := in.Next()
	if err != nil {
		return fmt.Errorf("read the archive: %w", err)
	} else if path.Clean(top.Name) != "." || top.Typeflag != tar.TypeDir && top.Typeflag != tar.TypeReg {
		return fmt.Errorf("the archive starts with %q, and not with the file or folder itself", top.Name)
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	// An earlier copy could have left it, and to replace it would surprise as much as to follow it.
	if there, err := root.Lstat(name); err == nil && there.Mode()&fs.ModeSymlink != 0 {
		return fmt.Errorf("%s is a symbolic link; remove it, or name what it leads to", filepath.Join(folder, name))
	}
	if err := unpack(root, name, top, in); err != nil || top.Typeflag == tar.TypeReg {
		return err
	}
	if root, err = root.OpenRoot(name); err != nil {
		return err
	}
	defer root.Close()
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if name := path.Clean(header.Name); !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
			return fmt.Errorf("the archive has %q, which lies outside it", header.Name)
		} else if err := unpack(root, filepath.FromSlash(name), header, in); err != nil {
			return err
		}
	}
}

func unpack(root *os.Root, name string, header *tar.Header, content io.Reader) (err error) {
	there, _ := root.Lstat(name)
	switch isFolder := header.Typeflag == tar.TypeDir; {
	case isSparse(header):
		return fmt.Errorf("the archive has %q as a sparse file, which could fill the disk", header.Name)
	case there != nil && there.IsDir() != isFolder:
		return fmt.Errorf("cannot copy to %s: one of the two is a folder, and the other is not", filepath.Join(root.Name(), name))
	case there != nil && isFolder:
		return nil
	case isFolder:
		return root.Mkdir(name, header.FileInfo().Mode().Perm()|0o700)
	case there != nil && there.Mode().Type()&^fs.ModeSymlink != 0:
		return fmt.Errorf("%s is a special file, and would be replaced", filepath.Join(root.Name(), name))
	}
	partial := filepath.Join(filepath.Dir(name), ".sbx-"+rand.Text()[:10])
	switch header.Typeflag {
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, partial)
	case tar.TypeReg:
		err = create(root, partial, header.FileInfo().Mode().Perm(), there, content)
	default:
		return fmt.Errorf("the archive has %q, which is no file, folder or symbolic link", header.Name)
	}
	if err == nil {
		err = root.Rename(partial, name)
	}
	if err != nil {
		_ = root.Remove(partial) // it need not be there
	}
	return err
}

// create writes a new file, which is to replace what is there, if anything is.
func create(root *os.Root, name string, mode fs.FileMode, there fs.FileInfo, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode|0o600)
	if err != nil {
		return err
	}
	if there != nil && there.Mode().IsRegular() { // a private file stays so
		err = file.Chmod(there.Mode().Perm())
	}
	if err == nil {
		_, err = io.Copy(file, content)
	}
	return cmp.Or(err, file.Close())
}

// isSparse reports whether a file has holes, which the reader would fill with any number of zeros.
func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}
