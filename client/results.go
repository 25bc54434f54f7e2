package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"sbx/internal/api"
	"sbx/internal/wire"
	"sbx/jobs"
)

const followInterval = 100 * time.Millisecond

// Results visits the results that a batch has so far, in input order, or only
// those of one job if that is not empty. An error from visit ends it.
func (c *Client) Results(ctx context.Context, batchID, job string, visit func(*jobs.Result) error) error {
	query := jobQuery(job)
	return c.call(ctx, func() request {
		return request{method: http.MethodGet, path: "/batches" + segment(batchID) + "/results", query: query}
	}, eachLine(func(result *jobs.Result) error {
		query.Set("after", result.JobID)
		return visit(result)
	}))
}

// JobIDs returns the job_id of each sample of a job, by sample number. The job
// is named by its id, or by the job_id of one sample.
func (c *Client) JobIDs(ctx context.Context, batch, job string) (map[int]string, error) {
	samples, err := ask[[]api.Sample](ctx, c, http.MethodGet, "/batches"+segment(batch)+"/samples", url.Values{"job": {job}})
	ids := map[int]string{}
	for _, sample := range samples {
		ids[sample.Sample] = sample.JobID
	}
	return ids, err
}

// LogOptions say where a job's output goes.
type LogOptions struct {
	Stdout, Stderr io.Writer
	// Follow waits for more until the job has its result.
	Follow bool
	// Restarted, if set, is called before the output of a new attempt follows
	// that of an earlier one.
	Restarted func()
}

// Logs writes a job's output so far, byte for byte, and reports whether the job has ended.
func (c *Client) Logs(ctx context.Context, jobID string, o LogOptions) (ended bool, err error) {
	writers := map[wire.Stream]io.Writer{wire.Stdout: o.Stdout, wire.Stderr: o.Stderr}
	written := map[wire.Stream]int64{}
	var last api.LogPage
	for {
		query := url.Values{"cursor": {strconv.FormatUint(last.Cursor, 10)}}
		page, err := ask[api.LogPage](ctx, c, http.MethodGet, "/jobs"+segment(jobID)+"/logs", query)
		if err != nil {
			return false, err
		}
		if page.Attempt != last.Attempt && len(written) > 0 {
			if clear(written); o.Restarted != nil {
				o.Restarted()
			}
		}
		for _, chunk := range page.Chunks {
			// A chunk may repeat output. One after a gap must wait for the result.
			seen := written[chunk.Stream] - chunk.Offset
			if seen < 0 || seen >= int64(len(chunk.Data)) || writers[chunk.Stream] == nil {
				continue
			}
			if _, err := writers[chunk.Stream].Write(chunk.Data[seen:]); err != nil {
				return false, err
			}
			written[chunk.Stream] = chunk.Offset + int64(len(chunk.Data))
		}
		if last = page; page.More {
			continue
		}
		if page.Ended || !o.Follow {
			return page.Ended, nil
		}
		if err := pause(ctx, followInterval); err != nil {
			return false, err
		}
	}
}

// Artifact passes the content of the nth artifact of a result to save. If the
// connection breaks, save is called again from the start.
func (c *Client) Artifact(ctx context.Context, jobID string, n int, save func(io.Reader) error) error {
	return c.call(ctx, func() request {
		return request{method: http.MethodGet, path: fmt.Sprint("/jobs", segment(jobID), "/artifacts/", n)}
	}, save)
}
