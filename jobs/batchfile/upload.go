package batchfile

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"sbx/internal/input"
	"sbx/internal/spool"
	"sbx/jobs"
)

const maxUploadBytes = 16 << 30

// readUpload packs the file or folder that an entry of `upload` names.
func (l *loader) readUpload(v *input.Value, dir workdir) (jobs.Upload, error) {
	from, to, err := uploadPaths(v)
	if err != nil {
		return jobs.Upload{}, err
	}
	source := l.local(from)
	packed, err := l.bundle.archives.pack(source)
	if err != nil {
		return jobs.Upload{}, v.Wrap(err)
	}
	intoFolder := !packed.folder && (strings.HasSuffix(to, "/") || dir.relative(to) == ".")
	if intoFolder {
		to += "/" + filepath.Base(source)
	}
	return jobs.Upload{To: dir.relative(to), SHA256: packed.digest}, nil
}

// uploadPaths returns an entry's two paths. With no `to`, a relative path is the
// same in the job as beside the batch file, and an absolute one gives its last name.
func uploadPaths(v *input.Value) (from, to string, err error) {
	source := v
	if v.Kind == input.Map {
		if _, err := v.Fields("from", "to"); err != nil {
			return "", "", err
		}
		if err := v.Require("from"); err != nil {
			return "", "", err
		}
		source = v.Get("from")
	}
	if from, err = source.Scalar(); err != nil {
		return "", "", err
	}
	switch target := given(v, "to"); {
	case strings.TrimSpace(from) == "":
		err = source.Errorf("name a file or a folder", "must not be blank")
	case target != nil:
		to, err = target.Scalar()
	case filepath.IsAbs(from):
		to = filepath.Base(from)
	case climbs(filepath.ToSlash(from)):
		err = v.Errorf(fmt.Sprintf("say where it goes, as in {from: %s, to: NAME}", from), "%s would land outside the working folder", input.Quote(from))
	default:
		to = path.Clean(filepath.ToSlash(from))
	}
	return from, to, err
}

// archives holds the tar archives of a batch, each distinct one once.
type archives struct {
	spool    *spool.File
	distinct []archive
	sources  map[string]string  // the first local path, by digest
	bySource map[string]archive // by local path
	buffer   *bufio.Writer
}

type archive struct {
	digest       string
	folder       bool
	offset, size int64 // meaningful only in archives.distinct
}

func newArchives() (*archives, error) {
	s, err := spool.New()
	if err != nil {
		return nil, err
	}
	return &archives{spool: s, sources: map[string]string{}, bySource: map[string]archive{}, buffer: bufio.NewWriterSize(s, 64<<10)}, nil
}

// pack archives a file or a folder, unless it has already done so. If source is
// itself a link, it is followed: the user named it.
func (as *archives) pack(source string) (archive, error) {
	if a, ok := as.bySource[source]; ok {
		return a, nil
	}
	info, err := os.Stat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return archive{}, &input.Error{Msg: "no such file or folder: " + source, Hint: "check the path; it starts at the batch file's folder, and is not a glob"}
	}
	if err != nil {
		return archive{}, unreadable(err)
	}
	a, digest := archive{folder: info.IsDir(), offset: as.spool.Size}, sha256.New()
	as.buffer.Reset(io.MultiWriter(as.spool, digest))
	p := packer{tar: tar.NewWriter(as.buffer)}
	if err := p.add(source, ".", info); err != nil {
		return archive{}, unreadable(err)
	}
	if err := errors.Join(p.tar.Close(), as.buffer.Flush()); err != nil {
		return archive{}, err
	}
	a.digest, a.size = hex.EncodeToString(digest.Sum(nil)), as.spool.Size-a.offset
	if as.sources[a.digest] != "" {
		as.spool.Size = a.offset
	} else {
		as.sources[a.digest], as.distinct = source, append(as.distinct, a)
	}
	as.bySource[source] = a
	return a, nil
}

func unreadable(err error) error {
	if input.HintOf(err) != "" {
		return err
	}
	return input.WithHint(err, "check that everything in the upload can be read, and is not being changed")
}

// packer writes an archive that depends only on names, content and the
// executable bit, so that the same files always have the same digest.
type packer struct {
	tar   *tar.Writer
	bytes int64
}

func (p *packer) add(source, name string, info fs.FileInfo) error {
	switch mode := info.Mode(); {
	case mode.IsDir():
		return p.addFolder(source, name)
	case mode.IsRegular():
		return p.addFile(source, name, info)
	case mode&fs.ModeSymlink != 0:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: filepath.ToSlash(target), Mode: 0o777})
	}
	return &input.Error{Msg: source + " is not a file, a folder or a link", Hint: "move pipes, sockets and devices out of the upload"}
}

func (p *packer) addFolder(source, name string) error {
	if err := p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}); err != nil {
		return err
	}
	entries, err := os.ReadDir(source) // sorted by name
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := p.add(filepath.Join(source, entry.Name()), name+"/"+entry.Name(), info); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addFile(source, name string, info fs.FileInfo) error {
	if p.bytes += info.Size(); p.bytes > maxUploadBytes {
		return &input.Error{Msg: fmt.Sprintf("the upload is larger than the limit of %d GiB", maxUploadBytes>>30), Hint: "upload only the files that the job needs"}
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size(), Mode: 0o644}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.Copy(p.tar, f)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != header.Size {
		return fmt.Errorf("%s changed while it was read", source)
	}
	return err
}
