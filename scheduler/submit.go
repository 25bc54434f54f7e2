package scheduler

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"regexp"
	"slices"
	"time"

	"sbx/internal/api"
	"sbx/jobs"
	"sbx/jobs/queue"
)

// largestSubmission bounds a batch's settings, which are stored as one message.
const largestSubmission = 512 << 10

var digest = regexp.MustCompile(`^[0-9a-f]{64}$`)

func invalid(format string, args ...any) error {
	return fail(http.StatusBadRequest, "", format, args...)
}

// submit stores a batch under an id of the client's choice, so repeating the
// request is harmless. It answers with another batch if it resumes that one.
func (s *Scheduler) submit(w *response, r *http.Request) error {
	ctx, id := r.Context(), r.PathValue("batch")
	batch, err := s.accept(ctx, id, r)
	// A client that is still sending might see a broken connection, not the answer.
	_, _ = io.Copy(io.Discard, r.Body)
	if err != nil {
		return err
	}
	view, err := s.current(ctx, batch)
	if err != nil {
		return err
	}
	return w.json(view)
}

func (s *Scheduler) accept(ctx context.Context, id string, r *http.Request) (*queue.Batch, error) {
	if !queue.ValidBatchID(id) {
		return nil, invalid("a batch id is twelve hexadecimal digits, not %q", id)
	}
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, invalid("%w", err)
	}
	submission, err := readSubmission(parts)
	if err != nil {
		return nil, err
	}
	defer s.takeTurn(id)()
	if batch, err := s.queue.Batch(ctx, id); !errors.Is(err, queue.ErrNotFound) {
		return batch, err
	}
	if batch, err := s.resumable(ctx, submission); batch != nil || err != nil {
		return batch, err
	}

	if err := s.queue.Begin(ctx, id, submission.Key); err != nil {
		return nil, err
	}
	batch := &queue.Batch{ID: id, Settings: submission.Settings, Key: submission.Key, Path: submission.Path}
	if err := s.store(ctx, batch, parts); err != nil {
		// Also when the client has gone. What this leaves, Queue.Recover removes.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestWait)
		defer cancel()
		_ = s.queue.Discard(ctx, id)
		return nil, err
	}

	s.sealing.Lock()
	defer s.sealing.Unlock()
	if twin, err := s.resumable(ctx, submission); err != nil || twin != nil && twin.ID == id {
		return twin, err
	} else if twin != nil {
		return twin, s.queue.Discard(ctx, id)
	}
	batch.CreatedAt = time.Now()
	return batch, s.queue.Seal(ctx, batch)
}

// takeTurn keeps a repeated request waiting while the first clears up after
// itself. It returns the function that ends the turn.
func (s *Scheduler) takeTurn(id string) (end func()) {
	mine := make(chan struct{})
	for {
		other, busy := s.storing.LoadOrStore(id, mine)
		if !busy {
			return func() {
				s.storing.Delete(id)
				close(mine)
			}
		}
		<-other.(chan struct{})
	}
}

func readSubmission(parts *multipart.Reader) (*api.Submission, error) {
	part, err := parts.NextPart()
	if err != nil || part.FormName() != api.PartSubmission {
		return nil, invalid("the first part must be %q", api.PartSubmission)
	}
	submission := &api.Submission{}
	if err := decodeStrictly(io.LimitReader(part, largestSubmission), submission); err != nil {
		return nil, invalid("the %s, of at most %d bytes: %w", api.PartSubmission, largestSubmission, err)
	}
	if !digest.MatchString(submission.Key) {
		return nil, invalid("the key must be a SHA-256 in hexadecimal")
	}
	if err := submission.Settings.Validate(); err != nil {
		return nil, invalid("%w", err)
	}
	return submission, nil
}

// decodeStrictly refuses unknown keys: one could be a restriction.
func decodeStrictly(r io.Reader, value any) error {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(value); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the value")
	}
	return nil
}

// resumable returns the newest unfinished batch with the same content, if any.
func (s *Scheduler) resumable(ctx context.Context, submission *api.Submission) (*queue.Batch, error) {
	if submission.New {
		return nil, nil
	}
	marks, err := s.queue.OpenBatches(ctx)
	if err != nil {
		return nil, err
	}
	for _, mark := range slices.Backward(marks) {
		if mark.Key != submission.Key {
			continue
		}
		batch, err := s.queue.Batch(ctx, mark.ID)
		if errors.Is(err, queue.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		checkpoint, err := s.queue.Checkpoint(ctx, mark.ID)
		if err != nil {
			return nil, err
		}
		if !batch.Cancelled && checkpoint.FinishedAt.IsZero() {
			return batch, nil
		}
	}
	return nil, nil
}

// store saves the uploads and the jobs, and fills in the batch's total and classes.
func (s *Scheduler) store(ctx context.Context, batch *queue.Batch, parts *multipart.Reader) error {
	uploads := map[string]bool{}
	for {
		part, err := parts.NextPart()
		if err != nil {
			return invalid("the part %q is missing: %w", api.PartJobs, err)
		}
		if part.FormName() == api.PartJobs {
			lines := bufio.NewScanner(part)
			lines.Buffer(nil, jobs.MaxJobBytes+1)
			return s.queue.PutManifest(ctx, batch.ID, &checkedJobs{lines: lines, batch: batch, uploads: uploads})
		}
		name, sum := part.FileName(), sha256.New()
		if part.FormName() != api.PartUpload || !digest.MatchString(name) {
			return invalid("unexpected part %q with file name %q", part.FormName(), name)
		}
		if err := s.queue.PutUpload(ctx, batch.ID, name, io.TeeReader(part, sum)); err != nil {
			return err
		}
		if hex.EncodeToString(sum.Sum(nil)) != name {
			return invalid("the upload %s has other content than its name says", name)
		}
		uploads[name] = true
	}
}

// checkedJobs passes on lines of jobs, and fails at the first that is not valid.
type checkedJobs struct {
	lines   *bufio.Scanner
	batch   *queue.Batch
	uploads map[string]bool
	ready   bytes.Buffer
}

func (c *checkedJobs) Read(p []byte) (int, error) {
	if c.ready.Len() > 0 {
		return c.ready.Read(p)
	}
	if !c.lines.Scan() {
		if err := c.lines.Err(); err != nil {
			return 0, invalid("job %d: %w", c.batch.Total+1, err)
		}
		if c.batch.Total == 0 {
			return 0, invalid("the batch has no jobs")
		}
		return 0, io.EOF
	}
	c.batch.Total++
	if err := c.check(c.lines.Bytes()); err != nil {
		return 0, invalid("job %d: %w", c.batch.Total, err)
	}
	c.ready.Write(c.lines.Bytes())
	c.ready.WriteByte('\n')
	return c.ready.Read(p)
}

func (c *checkedJobs) check(line []byte) error {
	job := &jobs.Job{}
	if err := decodeStrictly(bytes.NewReader(line), job); err != nil {
		return err
	}
	if err := job.Validate(); err != nil {
		return err
	}
	if err := job.Capability.Refusal(); err != nil {
		return err
	}
	if !c.batch.Settings.Budget.Covers(job.Cap()) {
		return errors.New("its max_cost_usd or max_tokens is above the batch's budget")
	}
	for _, upload := range job.Uploads {
		if !c.uploads[upload.SHA256] {
			return fmt.Errorf("the upload %s was not sent", upload.SHA256)
		}
	}
	if class := classOf(c.batch.ID, job); !slices.Contains(c.batch.Classes, class) {
		c.batch.Classes = append(c.batch.Classes, class)
	}
	return nil
}
