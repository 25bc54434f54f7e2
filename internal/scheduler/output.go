package scheduler

import (
	"io"
	"net/http"
	"strconv"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/internal/wire"
	"sbx/jobs"
)

// chunksPerPage bounds a page of live output.
const chunksPerPage = 16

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
