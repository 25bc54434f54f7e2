package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"sbx/internal/archive"
)

func (s *Sandbox) place(method, route, at string) request {
	query := url.Values{"path": {at}}
	if s.user != "" {
		query.Set("user", s.user)
	}
	return request{method: method, path: s.path() + route, query: query}
}

func (s *Sandbox) put(ctx context.Context, r request, write func(io.Writer) error) error {
	reply, err := s.once(ctx, r, write)
	if err != nil {
		return err
	}
	defer reply.Close()
	return discard(reply)
}

// WriteFile writes a file as the sandbox's user would, and makes its parents. The
// path is absolute, or starts at the working folder.
func (s *Sandbox) WriteFile(ctx context.Context, path string, content []byte) error {
	return s.WriteFrom(ctx, path, bytes.NewReader(content), int64(len(content)))
}

// WriteFrom is WriteFile for so many bytes of a stream.
func (s *Sandbox) WriteFrom(ctx context.Context, path string, content io.Reader, size int64) error {
	r := s.place(http.MethodPut, "/file", path)
	if r.size, r.contentType = size, "application/octet-stream"; size == 0 {
		return s.put(ctx, r, nil)
	} else if size < 0 {
		return fmt.Errorf("write %s: the size must be known ahead, and is %d", path, size)
	}
	return s.put(ctx, r, func(w io.Writer) error {
		n, err := io.CopyN(w, content, size)
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("write %s: %w after %d of %d bytes", path, io.ErrUnexpectedEOF, n, size)
		}
		return err
	})
}

// OpenFile reads a file as the sandbox's user would. Close it.
func (s *Sandbox) OpenFile(ctx context.Context, path string) (io.ReadCloser, error) {
	reply, err := s.once(ctx, s.place(http.MethodGet, "/file", path), nil)
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// ReadFile returns all of a file.
func (s *Sandbox) ReadFile(ctx context.Context, path string) ([]byte, error) {
	file, err := s.OpenFile(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// wantsContent reports whether a path ends in a dot, which as with cp stands for what is in a folder.
func wantsContent(slashed string) bool {
	last := path.Base(slashed)
	return last == "." || last == ".." || last == "/"
}

// Upload copies a file or folder of this machine, as cp -R does: into the target if
// that is a folder or ends in a slash, and otherwise to that name.
func (s *Sandbox) Upload(ctx context.Context, local, remote string) error {
	if _, err := os.Stat(local); err != nil {
		return err
	}
	r := s.place(http.MethodPut, "/archive", remote)
	if r.contentType = "application/x-tar"; !wantsContent(filepath.ToSlash(local)) {
		r.query.Set("name", filepath.Base(local))
	}
	return s.put(ctx, r, func(w io.Writer) error { return archive.Pack(w, local) })
}

// Download is Upload the other way round. Whatever the sandbox sends, nothing is
// written outside the target. Links are copied as they are, and special files left out.
func (s *Sandbox) Download(ctx context.Context, remote, local string) error {
	reply, err := s.once(ctx, s.place(http.MethodGet, "/archive", remote), nil)
	if err != nil {
		return err
	}
	defer reply.Close()
	folder, name := filepath.Dir(local), filepath.Base(local)
	if info, err := os.Stat(local); err == nil && info.IsDir() || strings.HasSuffix(filepath.ToSlash(local), "/") {
		if folder, name = local, path.Base(remote); wantsContent(remote) {
			name = "."
		}
	}
	if err := archive.Unpack(reply, folder, name); err != nil {
		return err
	}
	return discard(reply)
}
