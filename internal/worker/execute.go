package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/records"
	"sbx/internal/snippet"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

// slightDisk is the most scratch space that a job may still hold once it has its result.
const slightDisk = 16 * mebibyte

// An Execution is one attempt at one job.
type Execution struct {
	Job     *jobs.Job
	Tier    tiers.Tier
	Log     *slog.Logger
	Network *Network
	// Images must be set if the job names one. Pin, if set, gives a tag the digest
	// that it has in the job's batch.
	Images tiers.Images
	Pin    func(reference string, resolve func() (string, error)) (string, error)
	// Account is nil for a local command.
	Account Account

	// These name the attempt in its result and environment.
	Batch, JobID, Worker string
	Attempt              int

	// Audit, if set, gets the attempt's events, which name Submitter. It must not block.
	Audit     func(jobs.Event)
	Submitter string
	// Checkpoint, if set, is what the job or its set-up starts from. Setups must be set if it has one.
	Checkpoint *tiers.Checkpoint
	Setups     Setups

	// Caller is set for a local command.
	Caller *tiers.Caller
	// AllowedPaths is as in tiers.Spec.
	AllowedPaths []string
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
	// OpenUpload and SaveArtifact must be set if the job has uploads or artifacts.
	OpenUpload   func(sha256 string) io.Reader
	SaveArtifact func(n int, content io.Reader) error

	toolbox gateway.Toolbox
	trail   *audit.Trail
	lasting bool
	// removals, if set, lets Execute return while the sandbox is being removed. It does
	// not if that is bulky: the result or the next job may need the space.
	removals *sync.WaitGroup
	bulky    bool
	// stock may have a sandbox for it, and waiting counts the jobs that are queued behind it.
	stock   *stock
	waiting int
	// step names the part of a job that this is, and archive gets its checkpoint if it completes.
	step    string
	archive io.Writer
	// handover is set for a grader, and so may be narrow, which changes the variables
	// that it inherits. graderSpent is what the job's own grader has, in all attempts.
	handover    *tiers.Handover
	narrow      func(env map[string]string)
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
	gate := admission{trail: e.trail, agent: cmp.Or(e.Job.ID, e.JobID), user: e.Submitter, scan: "deny"}
	if e.Batch != "" { // where a false alarm would change a score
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
	defer func() {
		itemize(g, result, e.graderSpent)
		end := *result
		if end.Status == jobs.Error && ctx.Err() != nil {
			records.Decide(&end, jobs.Cancelled, context.Cause(ctx).Error())
		}
		e.trail.Close()
		e.trail.Note(endEvent(e.Job, &end, e.Submitter, map[string]any{"job": e.Job.ID, "attempt": e.Attempt}))
	}()
	var lasting inputError
	var refusal *tiers.Refusal
	var start *tiers.StartError
	var pull *tiers.PullError
	switch {
	case err == nil:
	case errors.As(err, &lasting):
		records.Decide(result, jobs.Error, err.Error()).Hint = input.HintOf(lasting.error)
	case errors.Is(err, tiers.ErrBadCheckpoint):
		records.Decide(result, jobs.Error, err.Error()).Hint = input.HintOf(err)
	case errors.As(err, &refusal):
		records.Decide(result, jobs.Denied, refusal.Reason)
		result.Hint = refusal.Hint
	case errors.As(err, &start):
		records.Decide(result, jobs.Error, start.Error())
		result.ExitCode, result.Hint = new(start.ExitCode()), e.startHint(start)
	case errors.As(err, &pull):
		if records.Decide(result, jobs.Error, pull.Error()).Hint = pull.Hint; !pull.Lasting {
			return result, err
		}
	default:
		return records.Decide(result, jobs.Error, err.Error()), err
	}
	return result, nil
}

func (e *Execution) openTrail(ctx context.Context) {
	e.trail = audit.New(ctx, audit.Config{Log: e.Log.With("job_id", e.JobID), Level: e.Job.Capability.AuditLevel, Batch: e.Batch, Sandbox: e.JobID, Step: e.step, Emit: e.Audit})
}

// openGateway returns one that must be closed, even with an error.
func (e *Execution) openGateway(ctx context.Context, agent string) (*gateway.Gateway, error) {
	return e.Network.shared.Open(ctx, gateway.Job{ID: e.JobID, Attempt: e.Attempt, Job: e.Job, Account: e.Account, Trail: e.trail, Agent: agent, Toolbox: e.toolbox})
}

func (e *Execution) newResult() *jobs.Result {
	result := records.NewResult(e.Batch, e.JobID, e.Job)
	result.Worker, result.Attempts, result.TraceID = e.Worker, e.Attempt, telemetry.TraceID(e.JobID)
	return result
}

func (e *Execution) startHint(start *tiers.StartError) string {
	switch {
	case e.Job.Capability.Tier == capability.TierHyperlight:
		return "a worker's guest runs one language: python, or javascript with --hyperlight-guest javascript"
	case start.NotFound() && e.Job.Capability.Tier == capability.TierAzure && !strings.ContainsAny(start.Program, " /"):
		return "a job sees only the disk that the worker's --azure-disk names; check that the program is on that"
	case strings.Contains(start.Program, " "):
		return "no shell reads the command; for shell syntax run it as sh -c '...', or use the key shell in a batch"
	case start.NotFound() && strings.Contains(start.Program, "/") && !path.IsAbs(start.Program):
		if e.Checkpoint != nil {
			return "check the path; if the set-up or checkpoint has it, this worker lacks the program that it links to or names after #!"
		}
		if e.Caller != nil && e.Job.Capability.Image != "" {
			return "check the path and the script's #! line; the command starts in the image's working folder, if that names one"
		}
		return "check the path and the script's #! line; a submitted job has only its own files and uploads"
	case start.NotFound() && e.Job.Capability.Image != "":
		return "a job sees only its image; check that the program and its interpreter are on that image's PATH"
	case start.NotFound():
		return "a sandbox sees the system folders and the toolchains on PATH; install the program or its interpreter there"
	}
	return "the file must be an executable program, or a script that starts with #!"
}

// run fills in the result, or returns why the job has no verdict of its own.
func (e *Execution) run(ctx context.Context, g *gateway.Gateway, result *jobs.Result) (err error) {
	if e.Job.Setup != nil {
		if e.Checkpoint, err = e.setUp(ctx); err != nil {
			return err
		}
	}
	sandbox, remove, err := e.open(ctx, g)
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

func (e *Execution) runCommand(ctx context.Context, sandbox tiers.Sandbox, g *gateway.Gateway, result *jobs.Result) error {
	ctx, span := telemetry.Start(ctx, "run")
	defer span.End()
	served, err := g.Attach(ctx, sandbox)
	if err != nil {
		return fmt.Errorf("serve the sandbox's loopback: %w", err)
	}
	served["TRACEPARENT"] = telemetry.TraceParent(ctx)

	limits := e.Job.Capability.Limits
	stdout, stderr := newCapture(limits.MaxOutputBytes, e.LiveStdout), newCapture(limits.MaxOutputBytes, e.LiveStderr)
	expected := newMatcher(e.Job.ExpectStdout)
	command := tiers.Command{
		Args: jobspec.Argv(e.Job), Snippet: snippetOf(e.Job), Env: e.environment(sandbox.Info(), served),
		Stdin: e.Stdin, Stdout: io.MultiWriter(expected, stdout), Stderr: stderr,
	}
	if e.Uncapped {
		command.Stdout, command.Stderr = io.MultiWriter(expected, e.LiveStdout), e.LiveStderr
	}
	if e.Stdin == nil && e.Job.Stdin != "" {
		command.Stdin = strings.NewReader(e.Job.Stdin)
	}

	if name := jobspec.CodeFile(e.Job); name != "" { // a local command does not start in the workspace
		command.Args[len(command.Args)-1] = path.Join(sandbox.Info().Workspace, name)
	}
	e.trail.Note(startEvent(e.Job, e.Submitter, map[string]any{"job": e.Job.ID, "attempt": e.Attempt}))
	over := make(chan struct{})
	defer close(over)
	end, err := supervise(ctx, sandbox, command, limits, doomed(g, over))
	e.noteEgress(ctx, sandbox)
	result.Stdout, result.Stderr = stdout.String(), stderr.String()
	result.Truncated = stdout.omitted() > 0 || stderr.omitted() > 0
	if start := (*tiers.StartError)(nil); errors.As(err, &start) && e.ownsProgram(sandbox) {
		// A file of the job's that cannot run is a wrong answer, not a missing tool.
		records.Decide(result, jobs.Failed, start.Error())
		if result.ExitCode, result.Hint = new(start.ExitCode()), e.startHint(start); start.NotFound() {
			result.Message = fmt.Sprintf("cannot run %q: its interpreter was not found", start.Program)
			result.Hint = "check its #! line, and that it has no Windows line ends"
		}
		return nil
	}
	if err != nil {
		return err
	}
	end.report(result, limits)
	if result.Status == jobs.Completed && !expected.found {
		records.Decide(result, jobs.Failed, fmt.Sprintf("exited with code 0, but stdout does not contain %q", e.Job.ExpectStdout))
	}
	if result.Status == jobs.Failed {
		result.Hint = imageHint(e.Job.Capability, result.Stderr)
	}
	e.bulky = end.usage.HostFull || end.usage.Disk > slightDisk
	if end.usage.HostFull && (result.Status == jobs.Failed || result.Status == jobs.Timeout) {
		if e.Caller == nil {
			result.ExitCode = nil
			return errHostFull
		}
		result.Warnings = append(result.Warnings, "there is no space left on the disk of the data directory, which may be why the command failed")
	}
	return nil
}

func snippetOf(job *jobs.Job) *tiers.Snippet {
	language, err := snippet.ParseLanguage(job.Language)
	if err != nil {
		return nil
	}
	return &tiers.Snippet{Language: string(language), Text: job.Code}
}

// ownsProgram reports whether a submitted job's program is one of its own files.
func (e *Execution) ownsProgram(sandbox tiers.Sandbox) bool {
	program := jobspec.Argv(e.Job)[0]
	files, err := sandbox.Files()
	if err != nil || e.Caller != nil || e.handover != nil || !strings.Contains(program, "/") {
		return false
	}
	name := strings.TrimPrefix(path.Clean(program), sandbox.Info().Workspace+"/")
	_, written := e.Job.Files[name]
	uploaded := slices.ContainsFunc(e.Job.Uploads, func(u jobs.Upload) bool { return strings.HasPrefix(name+"/", u.To+"/") })
	if e.Checkpoint != nil && !written && !uploaded { // such as a venv whose Python this worker lacks
		return false
	}
	_, err = fs.Lstat(files, name)
	return err == nil
}

// environment layers the defaults, what read_env passes on, those that lead to
// what the worker serves, the job's own variables and sbx's, each over the last.
func (e *Execution) environment(info tiers.Info, served map[string]string) []string {
	env := map[string]string{"PATH": info.Path, "LANG": "C.UTF-8"}
	maps.Copy(env, info.Env)
	for name, value := range decide.Inherit(e.Job.Capability, e.CallerEnv) {
		if local := info.Image == "" && decide.SeesHost(e.Job.Capability.Tier); local || !decide.MachineBound(name) {
			env[name] = value
		}
	}
	if e.narrow != nil {
		e.narrow(env)
	}
	env["HOME"], env["TMPDIR"] = info.Home, info.Temp // the caller's may not exist inside
	maps.Copy(env, served)
	for name, value := range e.Job.Env {
		if served[name] == "" || !strings.HasPrefix(name, "SBX_") {
			env[name] = value
		}
	}
	env["SBX_JOB_ID"], env["SBX_ATTEMPT"], env["SBX_WORKSPACE"] = e.JobID, strconv.Itoa(e.Attempt), info.Workspace

	list := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
