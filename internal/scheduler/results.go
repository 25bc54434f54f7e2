package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/internal/records"
	"sbx/internal/telemetry"
	"sbx/internal/wire"
	"sbx/jobs"
)

// chunksPerPage bounds a page of live output.
const chunksPerPage = 16

// errEnough ends a walk over a batch's jobs or records.
var errEnough = errors.New("enough")

// A stored job is one job of a batch's manifest.
type storedJob struct {
	queue.Ref
	*jobs.Job
	class int
}

// eachJob visits a batch's jobs in order from an index on or, if the request has
// ?job=, the samples of the job with that id. Failing that, it takes it for a job_id.
func (s *Scheduler) eachJob(r *http.Request, batch *queue.Batch, first int, visit func(storedJob) error) error {
	wanted, filtered := r.URL.Query().Get("job"), r.URL.Query().Has("job")
	manifest, found := s.Queue.OpenManifest(r.Context(), batch), first > 0
	if ref, ok := queue.ParseRef(wanted); ok && ref.Batch == batch.ID {
		first = max(first, ref.Index)
	}
	for index := first; index < batch.Total; index++ {
		job := storedJob{Ref: queue.Ref{Batch: batch.ID, Index: index}}
		var err error
		if _, job.Job, err = readJob(manifest, index); err != nil {
			return err
		}
		if filtered && job.ID != wanted && job.String() != wanted {
			if found { // samples stand together
				break
			}
			continue
		}
		if job.class, err = manifest.Class(index); err != nil {
			return err
		}
		found = true
		if err := visit(job); errors.Is(err, errEnough) {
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
	err = s.eachJob(r, batch, 0, func(job storedJob) error {
		samples = append(samples, api.Sample{JobID: job.String(), Sample: job.Sample})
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
	return s.eachResult(r, l, first, func(result *jobs.Result) error { return encoder.Encode(result) })
}

// eachResult is eachJob for the results that there are.
func (s *Scheduler) eachResult(r *http.Request, l ledger, first int, visit func(*jobs.Result) error) error {
	end := l.horizon()
	records := s.Queue.ReadAhead(end)
	err := s.eachJob(r, l.batch, first, func(job storedJob) error {
		if job.Index >= end {
			return errEnough
		}
		record, err := l.record(r.Context(), records, job.Ref, job.class)
		if err == nil && record.Phase != queue.Ended && l.finished() {
			return queue.ErrNotFound
		} else if err != nil || record.Phase != queue.Ended {
			return err
		}
		result, err := s.resultOf(r.Context(), job, record)
		if err != nil {
			return err
		}
		return visit(result)
	})
	if errors.Is(err, queue.ErrNotFound) {
		return fail(http.StatusNotFound, "", "batch %s was removed or retried while its results were read", l.batch.ID)
	}
	return err
}

// horizon returns an index from which on no job has a result.
func (l ledger) horizon() (end int) {
	if l.Round > 0 || l.Rest != "" || len(l.Early) > 0 {
		return l.batch.Total
	}
	for _, cursor := range l.Cursors {
		end = max(end, cursor.Next)
	}
	return end
}

// record returns a job's last record, or the one that the ledger implies.
func (l ledger) record(ctx context.Context, read queue.RecordReader, ref queue.Ref, class int) (*queue.Record, error) {
	record, closed := &queue.Record{}, l.closed(ref.Index, class)
	if !closed || l.Round > 0 {
		var err error
		if record, err = read(ctx, ref, l.Round); err != nil || !closed || record.Status.Verdict() {
			return record, err
		}
	}
	return &queue.Record{Phase: queue.Ended, Status: l.Rest, Message: l.whyClosed(), Attempts: record.Attempts}, nil
}

// resultOf returns the result that a job's last record stands for.
func (s *Scheduler) resultOf(ctx context.Context, job storedJob, record *queue.Record) (*jobs.Result, error) {
	ref := job.Ref
	if result, err := s.Queue.Result(ctx, ref, record); result != nil || err != nil {
		return result, err
	}
	result := records.Decide(records.NewResult(ref.Batch, ref.String(), job.Job), record.Status, record.Message)
	result.Limit, result.Score = record.Limit, cmp.Or(record.Score, result.Score)
	if records.Charge(result, record.Bill); record.OutcomeStored {
		result.Warnings = []string{"the verdict survived a crash of the machine, but its output and figures did not"}
	}
	result.Worker, result.Attempts, result.TraceID = record.Worker, record.Attempts, telemetry.TraceID(ref.String())
	return result, nil
}

// findRef resolves the job_id in a request's path.
func (s *Scheduler) findRef(r *http.Request) (l ledger, _ queue.Ref, _ error) {
	missing := fail(http.StatusNotFound, "", "no job has the job_id %q", r.PathValue("job"))
	ref, ok := queue.ParseRef(r.PathValue("job"))
	if !ok {
		return l, ref, missing
	}
	batch, err := s.Queue.Batch(r.Context(), ref.Batch)
	if errors.Is(err, queue.ErrNotFound) || err == nil && ref.Index >= batch.Total {
		return l, ref, missing
	} else if err == nil {
		l, err = s.ledgerOf(r.Context(), batch)
	}
	return l, ref, err
}

// findJob is findRef with the job's last record. The result is nil unless an attempt
// has reported one.
func (s *Scheduler) findJob(r *http.Request) (queue.Ref, *queue.Record, *jobs.Result, error) {
	ctx := r.Context()
	l, ref, err := s.findRef(r)
	class := 0
	if err == nil && l.Rest != "" { // nothing else depends on it
		class, err = s.Queue.OpenManifest(ctx, l.batch).Class(ref.Index)
	}
	if err != nil {
		return ref, nil, nil, err
	}
	record, err := l.record(ctx, s.Queue.Record, ref, class)
	if err != nil {
		return ref, nil, nil, err
	}
	result, err := s.Queue.Result(ctx, ref, record)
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
		page.Chunks = []wire.LogChunk{{Stream: wire.Stdout, Data: []byte(result.Stdout)}, {Stream: wire.Stderr, Data: []byte(result.Stderr)}}
		return w.json(page)
	}
	if page.Chunks, page.Cursor, err = s.Queue.ReadLiveLog(r.Context(), ref, record, page.Cursor, chunksPerPage); err != nil {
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
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	_, err = io.Copy(w, s.Queue.OpenArtifact(r.Context(), ref, record, n))
	return err
}
