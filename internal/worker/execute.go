package worker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"

	"sbx/internal/input"
	"sbx/internal/queue"
	"sbx/internal/records"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

// slightDisk is the most scratch space that a job may still hold once it has its result.
const slightDisk = 16 * mebibyte

// An Execution is one attempt at one job. Its exported fields are all that a local
// command sets; a worker sets the others too.
type Execution struct {
	Job     *jobs.Job
	Tier    tiers.Tier
	Log     *slog.Logger
	Network *Network
	// Images must be set if the job names one, and OpenUpload if it has uploads.
	Images     tiers.Images
	OpenUpload func(sha256 string) io.Reader

	// These name the attempt in its result and environment.
	JobID, Worker string
	Attempt       int

	// Audit, if set, gets the attempt's events. It must not block.
	Audit func(jobs.Event)
	// Caller is set for a local command.
	Caller *tiers.Caller
	// CallerEnv is what the read_env permission draws on.
	CallerEnv map[string]string

	// Stdin, if set, replaces the job's own.
	Stdin io.Reader
	// LiveStdout and LiveStderr, if set, receive the head of each stream as it is
	// written: the part that the result's copy is sure to start with.
	LiveStdout, LiveStderr io.Writer
	// Uncapped sends them all output instead, and keeps none in the result.
	Uncapped bool
	// Created, if set, is called when the sandbox is ready.
	Created func()

	// These are for a job of a batch, and for a persistent sandbox.
	account      gateway.Account
	toolbox      gateway.Toolbox
	allowedPaths []string // as in tiers.Spec
	lasting      bool     // the same
	// checkpoint, if set, is what the job or its set-up starts from.
	checkpoint *tiers.Checkpoint
	// pin, if set, gives a tag the digest that it has in the batch or the checkpoint.
	pin func(reference string, resolve func() (string, error)) (string, error)

	// These are for a job of a batch. claim stores its set-up and its artifacts.
	claim            *queue.Attempt
	batch, submitter string
	// stock may have a sandbox for it, and waiting counts the jobs that are queued behind it.
	stock   *stock
	waiting int
	// removals, if set, lets Execute return while the sandbox is being removed.
	removals *sync.WaitGroup

	// step is "setup" or "grader" for those parts of a job.
	step string
	// archive is set for a set-up, and gets its checkpoint if it completes.
	archive io.Writer
	// handover is set for a grader, and so may be narrow, which changes the variables that it inherits.
	handover *tiers.Handover
	narrow   func(env map[string]string)

	// The rest is filled in as it runs.
	trail *audit.Trail
	// bulky keeps Execute waiting for the removal after all: the result or the next job may need the space.
	bulky bool
	// graderSpent is what the job's grader has spent, in all attempts.
	graderSpent jobs.Bill
}

// ErrNotStarted is in an error of Execute if the tier did not get as far as running the job's command.
var ErrNotStarted = errors.New("the command did not start")

// notStarted is ErrNotStarted, in the words of its cause.
type notStarted struct{ error }

func (e notStarted) Unwrap() []error { return []error{e.error, ErrNotStarted} }

// Execute runs a job in a fresh sandbox and removes the sandbox. There is always
// a result. If there is also an error, the result's status is jobs.Error and
// another attempt may fare better: the fault was not the job's, or ctx ended.
func Execute(ctx context.Context, e Execution) (*jobs.Result, error) {
	result := e.newResult()
	e.splitAccount()
	ctx, span := e.startSpan(ctx)
	defer endSpan(span, result)
	e.openTrail(ctx)
	defer e.trail.Close()
	gate := admission{trail: e.trail, agent: e.agent(), user: e.submitter, scan: "deny"}
	if e.batch != "" { // where a false alarm would change a score
		gate.scan = "warn"
	}
	var err error
	if result.Warnings, err = gate.admit(e.Job); err != nil {
		records.Decide(result, jobs.Denied, err.Error()).Hint = input.HintOf(err)
		return result, nil
	}
	g, err := e.openGateway(ctx, gate.agent)
	if err == nil {
		err = e.run(ctx, g, result)
	}
	g.Close()
	if err != nil && !e.conclude(result, err) {
		err = nil
	}
	itemize(g, result, e.graderSpent)
	end := *result
	if end.Status == jobs.Error && ctx.Err() != nil {
		records.Decide(&end, jobs.Cancelled, context.Cause(ctx).Error())
	}
	e.trail.Close()
	e.trail.Note(endEvent(e.Job, &end, e.submitter, e.details()))
	return result, err
}

// conclude makes a result of why a job has no verdict of its own, and reports whether another attempt may fare better.
func (e *Execution) conclude(result *jobs.Result, err error) (passing bool) {
	var refusal *tiers.Refusal
	var start *tiers.StartError
	var pull *tiers.PullError
	switch {
	case errors.As(err, new(inputError)), errors.Is(err, tiers.ErrBadCheckpoint):
		records.Decide(result, jobs.Error, err.Error()).Hint = input.HintOf(err)
	case errors.As(err, &refusal):
		records.Decide(result, jobs.Denied, refusal.Reason).Hint = refusal.Hint
	case errors.As(err, &start):
		records.Decide(result, jobs.Error, start.Error())
		result.ExitCode, result.Hint = new(start.ExitCode()), e.startHint(start)
	case errors.As(err, &pull):
		records.Decide(result, jobs.Error, pull.Error()).Hint = pull.Hint
		return !pull.Lasting
	default:
		records.Decide(result, jobs.Error, err.Error())
		return true
	}
	return false
}

// agent returns the rules' agent_id.
func (e *Execution) agent() string { return cmp.Or(e.Job.ID, e.JobID) }

// details returns those of the events of a command's start and end.
func (e *Execution) details() map[string]any {
	return map[string]any{"job": e.Job.ID, "attempt": e.Attempt}
}

func (e *Execution) openTrail(ctx context.Context) {
	e.trail = audit.New(ctx, audit.Config{Log: e.Log.With("job_id", e.JobID), Level: e.Job.Capability.AuditLevel, Batch: e.batch, Sandbox: e.JobID, Step: e.step, Emit: e.Audit})
}

// openGateway returns one that must be closed, even with an error.
func (e *Execution) openGateway(ctx context.Context, agent string) (*gateway.Gateway, error) {
	return e.Network.shared.Open(ctx, gateway.Job{ID: e.JobID, Attempt: e.Attempt, Job: e.Job, Account: e.account, Trail: e.trail, Agent: agent, Toolbox: e.toolbox})
}

func (e *Execution) newResult() *jobs.Result {
	result := records.NewResult(e.batch, e.JobID, e.Job)
	result.Worker, result.Attempts, result.TraceID = e.Worker, e.Attempt, telemetry.TraceID(e.JobID)
	return result
}

// run fills in the result, or returns why the job has no verdict of its own.
func (e *Execution) run(ctx context.Context, g *gateway.Gateway, result *jobs.Result) (err error) {
	if e.Job.Setup != nil {
		if e.checkpoint, err = e.setUp(ctx); err != nil {
			return err
		}
	}
	sandbox, remove, err := e.open(ctx)
	if err != nil {
		return notStarted{err}
	}
	defer func() {
		if e.removals == nil || e.bulky || err != nil {
			remove()
		} else {
			e.removals.Go(remove)
		}
	}()
	info := sandbox.Info()
	result.Enforcement, result.Image = info.Enforcement, info.Image
	if e.Created != nil {
		e.Created()
	}
	if err := e.deliver(ctx, sandbox); err != nil {
		return err
	}
	err = e.runCommand(ctx, sandbox, g, result)
	if g.Close(); err != nil {
		return err
	}
	judgeCaps(g, result)
	err = e.collect(ctx, sandbox, result)
	if err == nil && e.Job.Grader != nil && result.Status.Verdict() {
		err = e.grade(ctx, sandbox, remove, g.Purse.Bill(), result)
	}
	if err != nil {
		result.Limit = ""
		return err
	}
	if err = excuse(g, result); err == nil && e.archive != nil && result.Status == jobs.Completed {
		err = save(ctx, sandbox, e.archive)
	}
	return err
}
