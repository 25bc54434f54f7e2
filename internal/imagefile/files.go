package imagefile

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"sbx/internal/packed"
	"sbx/internal/spool"
)

// A part is a run of bytes that is opened only when it is read, since a batch may
// have hundreds of images.
type part struct {
	path         string      // of a file,
	spooled      *spool.File // or what an archive was unpacked to,
	text         string      // or the bytes themselves
	offset, size int64
}

func (p part) ReadAt(b []byte, at int64) (int, error) {
	switch {
	case p.spooled != nil:
		return p.spooled.Section(0, p.spooled.Size).ReadAt(b, at)
	case p.path == "":
		return copy(b, p.text[at:]), nil
	}
	file, err := os.Open(p.path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(b, at)
}

func (p part) open() *io.SectionReader { return io.NewSectionReader(p, p.offset, p.size) }

// files finds the files of a layout or an archive by their slash-separated names.
type files func(name string) (part, bool)

func folderFiles(dir string) files {
	return func(name string) (part, bool) {
		at := filepath.Join(dir, filepath.FromSlash(name))
		info, err := os.Stat(at)
		if err != nil || !info.Mode().IsRegular() || !fs.ValidPath(name) {
			return part{}, false
		}
		return part{path: at, size: info.Size()}, true
	}
}

// archiveFiles lists a tar archive. A compressed one is first unpacked to a spool.
func (i *Image) archiveFiles(name string, size int64) (files, error) {
	whole := part{path: name, size: size}
	if isPacked(whole) {
		var err error
		if whole, err = i.unpack(name); err != nil {
			return nil, err
		}
	}
	content := whole.open()
	found, links := map[string]part{}, map[string]string{}
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("it is not a whole tar archive: %w", err)
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			member := whole
			member.offset, _ = content.Seek(0, io.SeekCurrent)
			member.size = header.Size
			found[name] = member
		case tar.TypeSymlink: // docker save writes a layer that comes twice as one
			links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			links[name] = path.Clean(header.Linkname)
		}
	}
	return func(name string) (part, bool) {
		if target, ok := links[path.Clean(name)]; ok {
			name = target
		}
		member, ok := found[path.Clean(name)]
		return member, ok
	}, nil
}

// A compressed archive may unpack to so many bytes, or to so many times its size if that is more.
const unpackedFreely, mostRatio = 64 << 20, 500

func (i *Image) unpack(name string) (part, error) {
	file, err := os.Open(name)
	if err != nil {
		return part{}, err
	}
	defer file.Close()
	plain, err := packed.Open(file)
	if err != nil {
		return part{}, err
	}
	defer plain.Close()
	spooled, err := spool.New()
	if err != nil {
		return part{}, err
	}
	i.spooled = spooled
	info, err := file.Stat()
	if err != nil {
		return part{}, err
	}
	most := max(unpackedFreely, mostRatio*info.Size())
	if _, err = io.Copy(spooled, io.LimitReader(plain, most+1)); err == nil && spooled.Size > most {
		err = fmt.Errorf("it unpacks to more than %d times its size; if that is right, unpack it yourself first", mostRatio)
	}
	return part{spooled: spooled, size: spooled.Size}, err
}

func isPacked(p part) bool {
	head := make([]byte, packed.HeadSize)
	n, _ := io.ReadFull(p.open(), head)
	return packed.Is(head[:n])
}
