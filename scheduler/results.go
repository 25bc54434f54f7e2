package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"sbx/internal/api"
	"sbx/jobs"
	"sbx/jobs/queue"
	"sbx/telemetry"
)

// chunksPerPage bounds a page of live output.
const chunksPerPage = 16

// errEnough ends a walk over a batch's jobs.
var errEnough = errors.New("enough")

// eachJob visits a batch's jobs in order or, if the request has ?job=, the
// samples of the job with that id. Failing that, it takes it for a job_id.
func (s *Scheduler) eachJob(r *http.Request, batch *queue.Batch, visit func(queue.Ref, *jobs.Job) error) error {
	wanted, filtered := r.URL.Query().Get("job"), r.URL.Query().Has("job")
	manifest, found := s.queue.OpenManifest(r.Context(), batch.ID), false
	var offset int64
	for index := range batch.Total {
		line, err := manifest.At(offset)
		if err != nil {
			return err
		}
		offset = line.End()
		job, err := parseJob(line)
		if err != nil {
			return err
		}
		ref := queue.Ref{Batch: batch.ID, Index: index}
		if filtered && job.ID != wanted && ref.String() != wanted {
			if found { // samples stand together
				break
			}
			continue
		}
		found = true
		if err := visit(ref, job); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	if !found {
		return fail(http.StatusNotFound, "sbx results "+batch.ID+" lists the jobs", "batch %s has no job %q", batch.ID, wanted)
	}
	return nil
}

func (s *Scheduler) samples(w *response, r *http.Request) error {
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	if !r.URL.Query().Has("job") {
		return invalid("the parameter job is missing")
	}
	var samples []api.Sample
	err = s.eachJob(r, batch, func(ref queue.Ref, job *jobs.Job) error {
		samples = append(samples, api.Sample{JobID: ref.String(), Sample: job.Sample})
		return nil
	})
	if err != nil {
		return err
	}
	return w.json(samples)
}

// results streams the results that there are, one a line, in input order. With
// ?after=JOB_ID it goes on from a stream that broke.
func (s *Scheduler) results(w *response, r *http.Request) error {
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	first := 0
	if text := r.URL.Query().Get("after"); text != "" {
		after, ok := queue.ParseRef(text)
		if !ok || after.Batch != batch.ID {
			return invalid("after: %q is no job_id of batch %s", text, batch.ID)
		}
		first = after.Index + 1
	}
	l, err := s.caughtUp(r.Context(), batch)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	encoder := json.NewEncoder(w)
	return s.eachJob(r, batch, func(ref queue.Ref, job *jobs.Job) error {
		if ref.Index >= l.Next && l.Rest == "" && len(l.Early) == 0 {
			return errEnough
		}
		if ref.Index < first {
			return nil
		}
		result, err := s.result(r.Context(), l, ref, job)
		if err != nil || result == nil {
			return err
		}
		return encoder.Encode(result)
	})
}

// record returns a job's last record, or the one that the ledger implies.
func (s *Scheduler) record(ctx context.Context, l ledger, ref queue.Ref) (*queue.Record, error) {
	if ref.Index < l.Next || l.Early[ref.Index] || l.Rest == "" {
		return s.queue.Record(ctx, ref)
	}
	message := queue.CancelledMessage
	if l.Rest == jobs.Skipped {
		message = "the batch's budget ran out before this job could start"
	}
	return &queue.Record{Phase: queue.Ended, Status: l.Rest, Message: message}, nil
}

// result returns a job's result, or nil if it has none yet.
func (s *Scheduler) result(ctx context.Context, l ledger, ref queue.Ref, job *jobs.Job) (*jobs.Result, error) {
	record, err := s.record(ctx, l, ref)
	if err != nil || record.Phase != queue.Ended {
		return nil, err
	}
	if result, err := s.queue.Result(ctx, ref, record); result != nil || err != nil {
		return result, err
	}
	result := jobs.NewResult(ref.Batch, ref.String(), job).Decide(record.Status, record.Message)
	if record.OutcomeStored {
		result.Warnings = []string{"the verdict survived a crash of the machine, but its output and figures did not"}
	}
	result.Worker, result.Attempts, result.TraceID = record.Worker, record.Attempts, telemetry.TraceID(ref.String())
	return result, nil
}

// findJob resolves the job_id in a request's path. The result is nil unless an
// attempt has reported one.
func (s *Scheduler) findJob(r *http.Request) (queue.Ref, *queue.Record, *jobs.Result, error) {
	ctx := r.Context()
	missing := fail(http.StatusNotFound, "", "no job has the job_id %q", r.PathValue("job"))
	ref, ok := queue.ParseRef(r.PathValue("job"))
	if !ok {
		return ref, nil, nil, missing
	}
	batch, err := s.queue.Batch(ctx, ref.Batch)
	if errors.Is(err, queue.ErrNotFound) || err == nil && ref.Index >= batch.Total {
		err = missing
	}
	if err != nil {
		return ref, nil, nil, err
	}
	checkpoint, err := s.queue.Checkpoint(ctx, batch.ID)
	if err != nil {
		return ref, nil, nil, err
	}
	record, err := s.record(ctx, ledger{batch, checkpoint}, ref)
	if err != nil {
		return ref, nil, nil, err
	}
	result, err := s.queue.Result(ctx, ref, record)
	return ref, record, result, err
}

// logs answers with a page of a job's output, after ?cursor= if given.
func (s *Scheduler) logs(w *response, r *http.Request) error {
	ref, record, result, err := s.findJob(r)
	if err != nil {
		return err
	}
	page := api.LogPage{Attempt: record.Nonce, Ended: record.Phase == queue.Ended}
	if text := r.URL.Query().Get("cursor"); text != "" {
		if page.Cursor, err = strconv.ParseUint(text, 10, 63); err != nil {
			return invalid("cursor: %w", err)
		}
	}
	if result != nil {
		page.Chunks = []jobs.LogChunk{{Stream: jobs.Stdout, Data: []byte(result.Stdout)}, {Stream: jobs.Stderr, Data: []byte(result.Stderr)}}
		return w.json(page)
	}
	if page.Chunks, page.Cursor, err = s.queue.ReadLiveLog(r.Context(), ref, record, page.Cursor, chunksPerPage); err != nil {
		return err
	}
	page.More = len(page.Chunks) == chunksPerPage
	return w.json(page)
}

// artifact streams the nth artifact of a job's result, counted from zero.
func (s *Scheduler) artifact(w *response, r *http.Request) error {
	ref, record, result, err := s.findJob(r)
	if err != nil {
		return err
	}
	n, err := strconv.Atoi(r.PathValue("n"))
	if err != nil || result == nil || n < 0 || n >= len(result.Artifacts) {
		return fail(http.StatusNotFound, "", "job %s has no artifact %q", ref, r.PathValue("n"))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, err = io.Copy(w, s.queue.OpenArtifact(r.Context(), ref, record, n))
	return err
}
