package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/internal/records"
	"sbx/internal/telemetry"
	"sbx/jobs"
)

func (s *Scheduler) samples(w *response, r *http.Request) error {
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	which := selectionOf(r)
	if !which.named {
		return invalid("the parameter job is missing")
	}
	var samples []api.Sample
	err = s.eachJob(r.Context(), batch, which, func(job storedJob) error {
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
	which := selectionOf(r)
	if text := r.URL.Query().Get("after"); text != "" {
		after, ok := queue.ParseRef(text)
		if !ok || after.Batch != batch.ID {
			return invalid("after: %q is no job_id of batch %s", text, batch.ID)
		}
		which.first = after.Index + 1
	}
	l, err := s.caughtUp(r.Context(), batch)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	encoder := json.NewEncoder(w)
	return s.eachResult(r.Context(), l, which, func(result *jobs.Result) error { return encoder.Encode(result) })
}

// eachResult is eachJob for the results that there are.
func (s *Scheduler) eachResult(ctx context.Context, l ledger, which selection, visit func(*jobs.Result) error) error {
	end := l.horizon()
	records := s.Queue.ReadAhead(end)
	err := s.eachJob(ctx, l.batch, which, func(job storedJob) error {
		if job.Index >= end {
			return errEnough
		}
		record, err := l.record(ctx, records, job.Ref, job.class)
		if err == nil && record.Phase != queue.Ended && l.finished() {
			return queue.ErrNotFound
		} else if err != nil || record.Phase != queue.Ended {
			return err
		}
		result, err := s.resultOf(ctx, job, record)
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
