package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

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

func writeResultsFile(ctx context.Context, c *client.Client, batch *jobs.Batch, path string) error {
	return replaceFile(path, func(w io.Writer) error { return writeResults(ctx, c, batch, "", w) })
}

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
