package cli

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/client"
	"sbx/internal/input"
	"sbx/jobs"
)

// checkResultsFile finds out before the batch runs, not after, that its results
// cannot be written or would replace its own input.
func checkResultsFile(path string, isInput func(fs.FileInfo) bool) error {
	if path == "" || isStdout(path) {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || info.Mode().IsRegular() && !isInput(info):
		var f *os.File
		if f, _, err = createBeside(path); err == nil {
			return errors.Join(f.Close(), os.Remove(f.Name()))
		}
		if cause := (*fs.PathError)(nil); errors.As(err, &cause) {
			err = cause.Err
		}
	case info.IsDir():
		err = errors.New("it is a folder")
	case info.Mode().IsRegular():
		err = errors.New("the batch reads it")
	default: // a pipe or a device
		return nil
	}
	return input.WithHint(fmt.Errorf("cannot write the results to %s: %w", path, err), "give --results another file, in a folder that exists")
}

// createBeside creates a temporary file that can be renamed to the target, which
// is what path leads to.
func createBeside(path string) (f *os.File, target string, err error) {
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	f, err = os.OpenFile(filepath.Join(filepath.Dir(target), ".sbx-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return f, target, err
}

func writeResultsFile(ctx context.Context, c *client.Client, batch *jobs.Batch, path string) error {
	return replaceFile(path, func(w io.Writer) error { return writeResults(ctx, c, batch, "", w) })
}

// replaceFile replaces one in one step, so that it is never partial.
func replaceFile(path string, write func(io.Writer) error) error {
	if isStdout(path) {
		return write(os.Stdout)
	}
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	f, target, err := createBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // it is gone after the rename
	if old != nil {
		err = f.Chmod(old.Mode().Perm())
	}
	if err := errors.Join(err, write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), target)
}

func isStdout(path string) bool { return path == "-" || path == "/dev/stdout" }

// writeResults writes one JSON line per result. Those of a whole batch that had
// finished are all there, or it is an error.
func writeResults(ctx context.Context, c *client.Client, batch *jobs.Batch, job string, w io.Writer) error {
	buffered, count := bufio.NewWriter(w), 0
	encoder := jsonLines(buffered)
	err := c.Results(ctx, batch.ID, job, func(r *jobs.Result) error {
		count++
		return encoder.Encode(r)
	})
	if err == nil && job == "" && batch.Finished() && count < batch.Total {
		err = input.WithHint(fmt.Errorf("only %d of %d results are there, because a retry has begun", count, batch.Total), "get them when it has finished")
	}
	return cmp.Or(err, buffered.Flush())
}
