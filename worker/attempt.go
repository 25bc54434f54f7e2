package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"sbx/jobs"
	"sbx/jobs/queue"
)

const (
	// lastWords is how long a stopping worker tries to record what it has.
	lastWords = 5 * time.Second
	// signalSpread is how far apart one request to stop may reach a job and its worker.
	signalSpread = 300 * time.Millisecond
)

// handle takes a delivery to a recorded result, or hands it back.
func (w *worker) handle(ctx context.Context, delivery *queue.Delivery) error {
	attempt, err := w.claimant.Claim(ctx, delivery)
	if attempt == nil {
		return err
	}
	result, fault := w.attempt(attempt)

	// A result is worth waiting for the broker for, until the worker stops.
	recording, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWords, cancel) })()

	log := w.Log.With("job_id", attempt.Ref.String(), "trace_id", result.TraceID, "attempt", attempt.Number())
	switch {
	case fault != nil && attempt.Context().Err() != nil, stoppedWithWorker(ctx, result):
		err = attempt.Release(recording)
	case fault != nil && attempt.Number() < queue.MaxAttempts:
		log.Warn("trying a job again", "error", fault)
		err = attempt.Retry(recording)
	default:
		log.Debug("a job ended", "status", result.Status)
		err = attempt.Finish(recording, result)
	}
	if err != nil && !errors.Is(err, queue.ErrFenced) {
		return fmt.Errorf("record the result of job %s: %w", attempt.Ref, err)
	}
	return nil
}

// stoppedWithWorker reports whether a job may have failed only because its
// worker is being stopped. A shutdown signals every process, jobs included, and
// that must not become a verdict.
func stoppedWithWorker(ctx context.Context, result *jobs.Result) bool {
	if result.Status != jobs.Failed {
		return false
	}
	if signal := syscall.Signal(*result.ExitCode - 128); signal == syscall.SIGTERM || signal == syscall.SIGINT || signal == syscall.SIGHUP {
		select {
		case <-ctx.Done():
		case <-time.After(signalSpread):
		}
	}
	return ctx.Err() != nil
}

// attempt runs a claimed job. It returns what Execute does.
func (w *worker) attempt(attempt *queue.Attempt) (*jobs.Result, error) {
	ctx, ref := attempt.Context(), attempt.Ref
	e := Execution{Batch: ref.Batch, JobID: ref.String(), Worker: w.name, Attempt: attempt.Number(), Log: w.Log}
	job, err := attempt.Job()
	if err != nil {
		e.Job = &jobs.Job{}
		return e.newResult().Decide(jobs.Error, "cannot read the job: "+err.Error()), err
	}
	e.Job, e.Tier, e.CallerEnv = job, w.Tiers[job.Capability.Tier], w.CallerEnv
	e.LiveStdout, e.LiveStderr = attempt.LiveLog(jobs.Stdout), attempt.LiveLog(jobs.Stderr)
	e.OpenUpload = func(sha256 string) io.Reader { return w.Queue.OpenUpload(ctx, ref.Batch, sha256) }
	e.SaveArtifact = attempt.PutArtifact
	return Execute(ctx, e)
}
