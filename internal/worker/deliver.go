package worker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/tiers"
	"sbx/jobs"
)

// An inputError is a fault in a job's files, set-up or grader that every attempt would meet.
// It does not unwrap, so that its cause is not taken for a refusal or for a program that cannot start.
type inputError struct{ error }

// ErrorHint says what to change.
func (e inputError) ErrorHint() string { return input.HintOf(e.error) }

// deliver puts a job's uploads and files into its workspace.
func (e *Execution) deliver(ctx context.Context, sandbox tiers.Sandbox) error {
	for _, upload := range e.Job.Uploads {
		archive := &counter{Reader: e.OpenUpload(upload.SHA256)}
		if err := e.unpack(ctx, sandbox, tar.NewReader(archive), upload); err != nil {
			return classify(fmt.Errorf("upload %s: %w", upload.To, err))
		}
		e.trail.Fold(fileEvent("upload", upload.To, e.submitter, archive.bytes))
	}
	if name := jobspec.CodeFile(e.Job); name != "" {
		if err := sandbox.WriteFile(ctx, name, 0o644, strings.NewReader(e.Job.Code)); err != nil {
			return classify(fmt.Errorf("write the snippet: %w", err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Job.Files)) {
		text, mode := e.Job.Files[name], fs.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		if err := sandbox.WriteFile(ctx, name, mode, strings.NewReader(text)); err != nil {
			return classify(fmt.Errorf("write the file %s: %w", name, err))
		}
	}
	return nil
}

// classify tells paths that collide, and bad archives, from faults of the machine.
func classify(err error) error {
	for _, lasting := range []error{fs.ErrExist, syscall.ENOTDIR, syscall.EISDIR, syscall.ENAMETOOLONG, tar.ErrHeader, tar.ErrInsecurePath} {
		if errors.Is(err, lasting) {
			return inputError{err}
		}
	}
	return err
}

func (e *Execution) unpack(ctx context.Context, sandbox tiers.Sandbox, archive *tar.Reader, upload jobs.Upload) error {
	room := e.Job.Capability.Limits.MaxDiskMB * mebibyte
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !fs.ValidPath(strings.ToValidUTF8(path.Clean(header.Name), "?")) {
			return fmt.Errorf("%q: %w", header.Name, tar.ErrInsecurePath)
		}
		if room -= header.Size; room < 0 {
			return inputError{fmt.Errorf("it is larger than max_disk_mb, %d MiB", e.Job.Capability.Limits.MaxDiskMB)}
		}
		mode := header.FileInfo().Mode()
		var content io.Reader = archive
		if header.Typeflag == tar.TypeSymlink {
			content = strings.NewReader(header.Linkname)
		}
		if err := sandbox.WriteFile(ctx, path.Join(upload.To, header.Name), mode, content); err != nil {
			return err
		}
	}
}

// A counter counts what is read through it.
type counter struct {
	io.Reader
	bytes int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}
