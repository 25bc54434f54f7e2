package worker

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"sbx/internal/api"
	"sbx/internal/input"
	"sbx/internal/tiers"
	"sbx/jobs"
)

// faultOf gives an error its status and its code.
func faultOf(err error) *api.Fault {
	f := api.FaultOf(err, http.StatusInternalServerError)
	if errors.As(err, new(*api.Fault)) {
		return f
	}
	if pull := (*tiers.PullError)(nil); errors.As(err, new(*tiers.Refusal)) {
		return api.NewFault(http.StatusForbidden, api.CodeRefused, err.Error(), input.HintOf(err))
	} else if errors.As(err, &pull) && pull.Lasting || errors.Is(err, tiers.ErrUnsavable) || errors.Is(err, tiers.ErrBadCheckpoint) {
		f.Status = http.StatusUnprocessableEntity
	} else if errors.Is(err, syscall.ECONNREFUSED) && pull == nil {
		return api.NewFault(http.StatusConflict, api.CodeNoListener, err.Error(), "start a server there first, as with sbx exec")
	}
	return f
}

// fileFault is faultOf for a transfer, where an error of the system is about the path.
func fileFault(err error) error {
	for _, kind := range []struct {
		errs       []error
		status     int
		code, hint string
	}{
		{[]error{fs.ErrNotExist}, http.StatusNotFound, api.CodeNoFile, "a relative path starts at the sandbox's working folder"},
		{[]error{fs.ErrPermission, syscall.EROFS}, http.StatusForbidden, api.CodePermission, "a transfer may do what the sandbox's user may; its working folder, HOME and /tmp are writable"},
		{[]error{syscall.EISDIR}, http.StatusConflict, api.CodeIsFolder, ""},
		{[]error{syscall.EDQUOT, syscall.ENOSPC}, http.StatusInsufficientStorage, api.CodeNoSpace, "the limit is resource_limits.max_disk_mb"},
		{[]error{fs.ErrInvalid, fs.ErrExist, syscall.EINVAL, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.ENXIO, syscall.ETXTBSY}, http.StatusBadRequest, api.CodeInvalidPath, ""},
	} {
		for _, known := range kind.errs {
			if errors.Is(err, known) && !errors.Is(err, tiers.ErrLost) {
				return api.NewFault(kind.status, kind.code, err.Error(), kind.hint)
			}
		}
	}
	return err
}

// transfer checks the place that a request names, and records what move does there.
func (c *call) transfer(action string, move func(tiers.Place) (bytes int64, _ error)) error {
	query := c.r.URL.Query()
	place := tiers.Place{Path: query.Get("path"), User: query.Get("user"), Name: query.Get("name")}
	if place.Path == "" || strings.Contains(place.Path+place.Name, "\x00") || strings.Contains(place.Name, "/") || place.Name == ".." {
		return api.NewFault(http.StatusBadRequest, api.CodeInvalidPath, "the path must not be empty or hold a NUL, and a name is one part of a path", "")
	}
	defer c.body.monitor.chore()()
	bytes, err := move(place)
	e := fileEvent(action, place.Path, c.user, bytes)
	if e.Details["name"], e.Details["as"] = place.Name, place.User; err != nil {
		err = fileFault(err)
		code := faultOf(err).Code
		e.Level, e.Details["error"] = jobs.LevelWarning, err.Error()
		e.Allowed = code != api.CodePermission && code != api.CodeRefused && code != api.CodeNoSpace
	}
	c.body.trail.Note(e)
	return err
}

func (c *call) put(place tiers.Place, archive io.Reader) (int64, error) {
	in := &counter{Reader: archive}
	err := c.body.monitor.upload(c.ctx, func(room int64) (int64, error) {
		err := c.body.sandbox.Put(c.ctx, place, in, room)
		return in.bytes, err
	})
	if err != nil {
		return in.bytes, err
	}
	return in.bytes, c.answer(api.Empty{})
}

func (c *call) putArchive() error {
	return c.transfer("upload", func(place tiers.Place) (int64, error) { return c.put(place, c.r.Body) })
}

func (c *call) putFile() error {
	size := c.r.ContentLength
	if size < 0 {
		return api.NewFault(http.StatusLengthRequired, "", "a file needs a Content-Length", "")
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: ".", Size: size, Mode: 0o644}
	if c.r.URL.Query().Get("executable") == "true" {
		header.Mode = 0o755
	}
	var head bytes.Buffer
	if err := tar.NewWriter(&head).WriteHeader(header); err != nil {
		return err
	}
	const block = 512
	return c.transfer("upload", func(place tiers.Place) (int64, error) {
		_, err := c.put(place, io.MultiReader(&head, c.r.Body, bytes.NewReader(make([]byte, -size&(block-1)+2*block))))
		return size, err
	})
}

// stream answers with the archive that write makes. An error at its start has a status of its own.
func (c *call) stream(write func(io.Writer) error) (int64, error) {
	sent := &counter{Writer: c}
	out := bufio.NewWriterSize(writerFunc(func(p []byte) (int, error) {
		if sent.bytes == 0 {
			c.begin("application/x-tar")
		}
		return sent.Write(p)
	}), 64<<10)
	err := write(out)
	if err == nil {
		err = out.Flush()
	} else if sent.bytes > 0 { // so that it cannot pass for a whole one where trailers go unread
		_, _ = c.Write([]byte("!"))
	}
	return sent.bytes, err
}

func (c *call) getArchive() error {
	return c.transfer("download", func(place tiers.Place) (int64, error) {
		return c.stream(func(out io.Writer) error { return c.body.sandbox.Get(c.ctx, place, out) })
	})
}

func (c *call) getFile() error {
	return c.transfer("download", func(place tiers.Place) (int64, error) {
		// A folder is not walked, since nothing reads past its first entry.
		r, w := io.Pipe()
		read := make(chan struct{})
		go func() {
			defer close(read)
			_ = w.CloseWithError(c.body.sandbox.Get(c.ctx, place, w))
		}()
		defer func() { _, _ = r.Close(), <-read }()
		archive := tar.NewReader(r)
		header, err := archive.Next()
		if err != nil {
			return 0, err
		} else if header.Typeflag != tar.TypeReg {
			return 0, &fs.PathError{Op: "read", Path: place.Path, Err: syscall.EISDIR}
		}
		c.Header().Set("Content-Length", strconv.FormatInt(header.Size, 10))
		c.begin("application/octet-stream")
		return io.Copy(c, archive)
	})
}

func (c *call) save() error {
	defer c.body.monitor.chore()()
	size, err := c.stream(func(out io.Writer) error { return save(c.ctx, c.body.sandbox, out) })
	if err == nil {
		c.body.trail.Note(jobs.Event{
			Category: jobs.AboutCheckpoint, Action: "saved", Target: c.r.URL.Query().Get("name"), User: c.user, Allowed: true, Details: map[string]any{"bytes": size},
		})
	}
	return err
}
