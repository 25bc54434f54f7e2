package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"sbx/capability"
	"sbx/internal/queue"
	"sbx/internal/records"
	"sbx/internal/tiers"
	"sbx/internal/wire"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

const (
	// stopGrace is how long a stopping worker tries to record what it has.
	stopGrace = 5 * time.Second
	// The pause before a second attempt, after a fault of the machine and of a provider or registry.
	faultRetry, providerRetry = 100 * time.Millisecond, time.Second
	// signalSpread is how far apart one request to stop may reach a job and its worker.
	signalSpread = 300 * time.Millisecond
)

// handle takes a delivery to a recorded result, or hands it back. Its sandbox is gone when removals are done.
func (w *worker) handle(ctx context.Context, t *task, removals *sync.WaitGroup) error {
	attempt, err := w.claimant.Claim(ctx, t.delivery, t.alone)
	if attempt == nil {
		return err
	}
	tier := t.feed.Needs.Tier
	result, fault := w.attempt(attempt, tier, removals)

	// A result is worth waiting for the broker for, until the worker stops.
	recording, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()

	log := w.Log.With("job_id", attempt.Ref.String(), "trace_id", result.TraceID, "attempt", attempt.Number())
	switch {
	case fault != nil && attempt.Context().Err() != nil, w.stoppedWithWorker(ctx, result), fault != nil && w.withdrawIfBroken(ctx, tier):
		err = attempt.Release(recording, result.Charges)
	case fault != nil && !attempt.Last():
		log.Warn("trying a job again", "error", fault)
		pause := faultRetry
		if errors.As(fault, new(providerError)) || errors.As(fault, new(*tiers.PullError)) {
			pause = providerRetry
		}
		err = attempt.Retry(recording, result.Charges, pause)
	default:
		log.Debug("a job ended", "status", result.Status)
		err = attempt.Finish(recording, result)
	}
	if errors.Is(err, queue.ErrFenced) {
		log.Info("the store refused an attempt, because its job was cancelled or taken over")
	} else if err != nil {
		return fmt.Errorf("record the result of job %s: %w", attempt.Ref, err)
	}
	return nil
}

// stoppedWithWorker reports whether a job may have failed only because its
// worker is being stopped. A shutdown signals every process, jobs included, and
// that must not become a verdict.
func (w *worker) stoppedWithWorker(ctx context.Context, result *jobs.Result) bool {
	graded := result.Grader != nil && result.Grader.Status == jobs.Failed && result.Status.Verdict() && !result.Passed()
	if result.Status != jobs.Failed && !graded {
		return false
	}
	if askedToStop(result.ExitCode) || graded && askedToStop(result.Grader.ExitCode) {
		select {
		case <-w.Drain:
			return true
		case <-ctx.Done():
		case <-time.After(signalSpread):
		}
	}
	return ctx.Err() != nil
}

func askedToStop(exitCode *int) bool {
	return exitCode != nil && slices.Contains([]syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}, syscall.Signal(*exitCode-128))
}

// attempt runs a claimed job. It returns what Execute does.
func (w *worker) attempt(attempt *queue.Attempt, tier capability.Tier, removals *sync.WaitGroup) (*jobs.Result, error) {
	ctx, batch := joinTrace(attempt), attempt.Batch()
	e := Execution{
		Log: w.Log, Network: w.Network, Images: w.Images, OpenUpload: attempt.OpenUpload,
		JobID: attempt.Ref.String(), Worker: w.name, Attempt: attempt.Number(), Audit: w.auditor.Add, CallerEnv: batch.Env,
		LiveStdout: attempt.LiveLog(wire.Stdout), LiveStderr: attempt.LiveLog(wire.Stderr),
		account: attempt, toolbox: w.toolbox(batch.Toolbox), allowedPaths: w.AllowedPaths, pin: attempt.Pin,
		claim: attempt, batch: attempt.Ref.Batch, submitter: batch.Submitter, stock: w.stock, waiting: attempt.Behind(), removals: removals,
	}
	job, err := attempt.Job()
	if err != nil {
		e.Job = &jobs.Job{}
		result := records.Decide(e.newResult(), jobs.Error, "cannot read the job: "+err.Error())
		records.Charge(result, attempt.Earlier())
		return result, err
	}
	if job.Capability.Tier == capability.TierAuto {
		job.Capability.Tier = tier
	}
	e.Job, e.Tier = job, w.tier(job.Capability.Tier)
	if job.From != "" {
		e.startFrom(ctx, w.Queue, batch.Starts[job.From])
	}
	if attempt.Number() > 1 {
		w.Log.InfoContext(ctx, "starting a job again", "job_id", e.JobID, "attempt", e.Attempt)
	}
	result, err := Execute(ctx, e)
	if w.Batch == "" && result.Status == jobs.Error && result.ExitCode != nil && result.DurationMS == 0 { // its program could not start
		result.Hint += "; this was on the worker " + w.name + ", and `requires` can keep a job to those that have a --label"
	}
	return result, err
}

func (w *worker) toolbox(box *jobs.Toolbox) gateway.Toolbox {
	return gateway.Toolbox{Toolbox: box, Call: func(ctx context.Context, call wire.ToolCall) (wire.ToolAnswer, error) {
		return w.Queue.CallTool(ctx, box.ID, call)
	}}
}
