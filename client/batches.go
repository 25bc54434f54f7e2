package client

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"sbx/internal/api"
	"sbx/jobs"
)

// Content is the jobs and uploads of a batch. Each call returns new readers. A
// batchfile.Bundle is one.
type Content interface {
	// Jobs reads one jobs.Job a line, as JSON.
	Jobs() io.Reader
	// Uploads yields each archive that a job names, under its SHA-256.
	Uploads() iter.Seq2[string, io.Reader]
}

// Submission is a batch to submit.
type Submission struct {
	Settings jobs.Settings
	Content  Content
	// Key is a SHA-256 of the content, in hex. An unfinished batch with the same
	// key is resumed, unless New is set.
	Key string
	New bool
	// Env is what the jobs' read_env permission draws on. It is stored with the batch.
	Env map[string]string
	// Toolbox, from ServeTools, has functions that the jobs' tool_allowlist may name.
	Toolbox *jobs.Toolbox
	// Local keeps the fleet's workers off the batch, because the caller runs one
	// for it. Path is then that worker's PATH, kept to compare with on resuming.
	Local bool
	Path  string
}

// Submit stores a batch, or finds the one that it resumes.
func (c *Client) Submit(ctx context.Context, s Submission) (batch *jobs.Batch, resumed bool, err error) {
	id := randomHex(6)
	err = c.call(ctx, func() request {
		r, w := io.Pipe() // the transport closes r, which ends the writer
		parts := multipart.NewWriter(w)
		go func() { _ = w.CloseWithError(s.write(parts, c.home)) }()
		return request{method: http.MethodPut, path: "/batches/" + id, contentType: parts.FormDataContentType(), body: r}
	}, func(r io.Reader) error { return json.NewDecoder(r).Decode(&batch) })
	return batch, err == nil && batch.ID != id, err
}

func (s Submission) write(parts *multipart.Writer, home string) error {
	send := func(field, name string, content io.Reader) error {
		part, err := parts.CreateFormFile(field, name)
		if err == nil {
			_, err = io.Copy(part, content)
		}
		return err
	}
	head, err := json.Marshal(api.Submission{Settings: s.Settings, Key: s.Key, New: s.New, Env: s.Env, Local: s.Local, Path: s.Path, Toolbox: s.Toolbox, Home: home})
	if err != nil {
		return err
	}
	if err := parts.WriteField(api.PartSubmission, string(head)); err != nil {
		return err
	}
	for sha256, archive := range s.Content.Uploads() {
		if err := send(api.PartUpload, sha256, archive); err != nil {
			return err
		}
	}
	if err := send(api.PartJobs, "jobs.jsonl", s.Content.Jobs()); err != nil {
		return err
	}
	return parts.Close()
}

// Batches lists all batches, newest first.
func (c *Client) Batches(ctx context.Context) ([]*jobs.Batch, error) {
	return ask[[]*jobs.Batch](ctx, c, http.MethodGet, "/batches", nil)
}

// Batch returns a batch's status. Here and elsewhere a batch is named by its id,
// a unique prefix of that, or its name, which stands for the newest run.
func (c *Client) Batch(ctx context.Context, batch string) (*jobs.Batch, error) {
	return ask[*jobs.Batch](ctx, c, http.MethodGet, "/batches"+segment(batch), nil)
}

// Wait returns a batch's status once it has finished or the time has passed.
func (c *Client) Wait(ctx context.Context, batch string, atMost time.Duration) (*jobs.Batch, error) {
	return ask[*jobs.Batch](ctx, c, http.MethodGet, "/batches"+segment(batch), url.Values{"wait": {atMost.String()}})
}

// Cancel cancels the jobs of a batch that have no result, or only the samples of
// one job if that is not empty. It returns how many it ended.
func (c *Client) Cancel(ctx context.Context, batch, job string) (int, error) {
	answer, err := ask[api.Cancellation](ctx, c, http.MethodPost, "/batches"+segment(batch)+"/cancel", jobQuery(job))
	return answer.Cancelled, err
}

// RetryOptions say how a batch is retried.
type RetryOptions struct {
	// Budget replaces those of the batch's caps that it sets. What was spent still counts.
	Budget jobs.Budget
	// Local is as in Submission, and holds only for a batch that is local.
	Local bool
}

// Retry runs again the jobs of a finished batch that have no verdict. Their new
// results replace the old. Batch.Retries is unchanged in the answer if there are
// none, or if a retry was under way already.
func (c *Client) Retry(ctx context.Context, batch *jobs.Batch, o RetryOptions) (*jobs.Batch, error) {
	return send[*jobs.Batch](ctx, c, http.MethodPost, "/batches"+segment(batch.ID)+"/retry", api.Retry{Retries: batch.Retries, Budget: o.Budget, Local: o.Local, Home: c.home})
}

// Remove deletes a batch with its results, logs and artifacts. It refuses an
// unfinished one, unless force is set, which cancels it first.
func (c *Client) Remove(ctx context.Context, batchID string, force bool) error {
	_, err := ask[*jobs.Batch](ctx, c, http.MethodDelete, "/batches"+segment(batchID), url.Values{"force": {strconv.FormatBool(force)}})
	return err
}

func jobQuery(job string) url.Values {
	if job == "" {
		return url.Values{}
	}
	return url.Values{"job": {job}}
}
