package worker

import (
	"archive/tar"
	"bufio"
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"sbx/internal/api"
	"sbx/internal/tiers"
	"sbx/jobs"
)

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
func (c *call) stream(write func(io.Writer) error) (sent int64, err error) {
	out := bufio.NewWriterSize(writerFunc(func(p []byte) (int, error) {
		if sent == 0 {
			c.begin("application/x-tar")
		}
		n, err := c.Write(p)
		sent += int64(n)
		return n, err
	}), 64<<10)
	if err = write(out); err == nil {
		err = out.Flush()
	} else if sent > 0 { // so that it cannot pass for a whole one where trailers go unread
		_, _ = c.Write([]byte("!"))
	}
	return sent, err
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
