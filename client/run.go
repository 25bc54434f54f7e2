package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"strconv"
	"time"

	"sbx/capability"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

// jobLines is the content of a batch that has no uploads.
type jobLines []byte

func (l jobLines) Jobs() io.Reader                     { return bytes.NewReader(l) }
func (jobLines) Uploads() iter.Seq2[string, io.Reader] { return func(func(string, io.Reader) bool) {} }

// NewSubmission returns a batch of some jobs. One without an ID gets its number, from 1,
// and one without a capability the default. For a batch file, see package batchfile.
func NewSubmission(settings jobs.Settings, list ...jobs.Job) (Submission, error) {
	var lines bytes.Buffer
	env := map[string]string{}
	for i, job := range list {
		job.ID, job.Capability = cmp.Or(job.ID, strconv.Itoa(i+1)), cmp.Or(job.Capability, capability.Default())
		if job.Task = cmp.Or(job.Task, job.ID); job.Setup != nil && job.Setup.Capability == nil {
			step := *job.Setup
			job.Setup, step.Capability = &step, job.Capability
		}
		if err := cmp.Or(jobspec.Validate(&job), json.NewEncoder(&lines).Encode(job)); err != nil {
			return Submission{}, fmt.Errorf("job %s: %w", job.ID, err)
		}
		for _, step := range jobspec.Steps(&job) {
			if step.Capability.Permits(capability.PermReadEnv) {
				maps.Copy(env, Inherited(step.Capability))
			}
		}
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s%+v", lines.Bytes(), settings))
	return Submission{Settings: settings, Content: jobLines(lines.Bytes()), Key: hex.EncodeToString(key[:]), Env: env}, nil
}

// RunBatch submits or resumes a batch, waits until it has finished, and visits its
// results in input order. If ctx ends first, the batch goes on.
func (c *Client) RunBatch(ctx context.Context, s Submission, visit func(*jobs.Result) error) (*jobs.Batch, error) {
	batch, _, err := c.Submit(ctx, s)
	for err == nil && !batch.Finished() {
		// A fleet may gain a worker, but the one in the background has all that it will.
		for _, wait := range batch.Waiting {
			if wait.NoWorker && c.home != "" && time.Since(batch.CreatedAt) > reachTimeout {
				return batch, &Error{Message: fmt.Sprintf("batch %s cannot go on: %s", batch.ID, wait.Reason), Hint: wait.Hint}
			}
		}
		batch, err = c.Wait(ctx, batch.ID, reachTimeout)
	}
	if err != nil {
		return nil, err
	}
	return batch, c.Results(ctx, batch.ID, "", visit)
}
