package worker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/records"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

// What sbx keeps in a grader's folder.
const (
	scoreFile  = ".sbx/score"
	stdoutFile = ".sbx/stdout"
	stderrFile = ".sbx/stderr"
	graderHome = ".sbx/home"
)

// A grading is one run of a job's grader.
type grading struct {
	Execution // of the grader, as a job of its own
	gateway   *gateway.Gateway
	own       *jobs.Result // how the grader ended

	job         *jobs.Result // how the job ended
	kept        keptFolders
	sameSandbox bool
}

// grade scores a job whose processes are dead and whose gateway is closed. It
// removes the job's sandbox as soon as the grader has its own. spent is the job's own bill.
func (e *Execution) grade(ctx context.Context, left tiers.Sandbox, remove func(), spent jobs.Bill, result *jobs.Result) (err error) {
	ctx, span := telemetry.Start(ctx, "grade")
	defer func() { telemetry.End(span, err) }()
	r := &grading{Execution: *e, job: result, kept: left.Info().Kept, sameSandbox: e.Job.Grader.SameSandbox}
	r.Job, r.step, r.LiveStdout, r.LiveStderr = jobspec.GraderJob(e.Job), "grader", nil, nil
	r.Job.Capability.Tier, r.own = e.Job.Capability.Tier, r.newResult()
	if r.handover = (&tiers.Handover{From: left, Folders: r.kept}); r.sameSandbox {
		r.handover.Folders = []string{"/"}
	}
	if own, ok := e.account.(part); ok {
		r.account = part{Account: own.Account, grader: true, other: spent}
		if len(spent) > 0 { // so that losing the worker now costs no more than was spent
			if err := own.Hold(ctx, spent, jobs.Spend{}); err != nil {
				return err
			}
		}
	}
	r.openTrail(ctx)
	defer r.trail.Close()
	if r.own.Warnings, err = (admission{trail: r.trail, agent: e.agent(), user: e.submitter}).admit(r.Job); err != nil {
		return r.unable(err)
	}
	if r.gateway, err = r.openGateway(ctx, e.agent()); err == nil {
		err = r.run(ctx, remove)
	}
	r.gateway.Close()
	itemize(r.gateway, r.own, nil)
	if err != nil && ctx.Err() != nil {
		records.Decide(r.own, jobs.Cancelled, context.Cause(ctx).Error())
	} else if err != nil && r.own.Status == "" {
		records.Decide(r.own, jobs.Error, err.Error())
	}
	r.trail.Close()
	r.trail.Note(endEvent(r.Job, r.own, e.submitter, e.details()))
	r.record()
	e.graderSpent = marked(r.own.Charges, true)
	return err
}

// run gives the job its score, or returns why it has none.
func (r *grading) run(ctx context.Context, removeJobs func()) error {
	err := r.inSandbox(ctx, func(sandbox tiers.Sandbox) error {
		removeJobs()
		if err := r.runCommand(ctx, sandbox, r.gateway, r.own); err != nil {
			return err
		}
		r.gateway.Close()
		return r.judge(sandbox)
	})
	if removeJobs(); errors.Is(err, errBadScore) {
		return r.unable(err)
	} else if !cannotStart(err) || r.own.Status != "" {
		return err
	}
	// A job must not turn its 0 into an error by leaving what no grader can start on.
	if !errors.Is(err, tiers.ErrUnsavable) && !r.runsJobsFile(err) {
		if without := r.tryAlone(ctx); cannotStart(without) {
			return r.unable(without)
		} else if without != nil {
			return without
		}
	}
	records.Decide(r.own, jobs.Failed, "it cannot start on what the job left: "+err.Error())
	r.score(0, nil, "the grader cannot start on what the job left: "+err.Error())
	return nil
}

// inSandbox makes the grader's sandbox, with its files, for as long as use takes.
func (r *grading) inSandbox(ctx context.Context, use func(tiers.Sandbox) error) error {
	sandbox, remove, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer remove()
	if err := r.deliver(ctx, sandbox); err != nil {
		return err
	}
	if err := cmp.Or(
		sandbox.WriteFile(ctx, graderHome, fs.ModeDir|0o755, strings.NewReader("")),
		sandbox.WriteFile(ctx, stdoutFile, 0o644, strings.NewReader(r.job.Stdout)),
		sandbox.WriteFile(ctx, stderrFile, 0o644, strings.NewReader(r.job.Stderr)),
	); err != nil {
		return classify(err)
	}
	original := r.Job
	defer func() { r.Job = original }()
	r.Job = r.placed(sandbox.Info())
	return use(sandbox)
}

// placed returns the grader's job with the paths of its sandbox.
func (r *grading) placed(info tiers.Info) *jobs.Job {
	job, at := *r.Job, func(name string) string { return filepath.Join(info.Grader, name) }
	job.Command, job.Env = slices.Clone(job.Command), map[string]string{}
	for i, arg := range job.Command {
		if name, ok := strings.CutPrefix(arg, jobspec.GraderFolder+"/"); ok && info.Grader != jobspec.GraderFolder {
			job.Command[i] = at(name)
		}
	}
	if !r.sameSandbox {
		r.narrow = func(env map[string]string) { r.own.Warnings = append(r.own.Warnings, r.kept.strip(env, job.Env)...) }
	}
	// Programs load code from their home, as Python does usercustomize.
	if !r.sameSandbox && r.kept.hold(info.Home) {
		job.Env["HOME"] = at(graderHome)
	}
	maps.Copy(job.Env, r.Job.Env)
	maps.Copy(job.Env, map[string]string{
		"SBX_GRADER_DIR": info.Grader, "SBX_SCORE_FILE": at(scoreFile), "SBX_JOB_STDOUT": at(stdoutFile), "SBX_JOB_STDERR": at(stderrFile),
		"SBX_JOB_STATUS": string(r.job.Status), "SBX_JOB_EXIT_CODE": strconv.Itoa(*r.job.ExitCode),
	})
	return &job
}

// cannotStart reports whether every try at the grader would end in this error.
func cannotStart(err error) bool {
	var pull *tiers.PullError
	var errno syscall.Errno
	aboutAPath := []syscall.Errno{syscall.ENOTDIR, syscall.EISDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.EEXIST}
	return errors.As(err, &errno) && slices.Contains(aboutAPath, errno) ||
		errors.As(err, new(*tiers.StartError)) || errors.As(err, new(*tiers.Refusal)) || errors.As(err, new(inputError)) ||
		errors.Is(err, tiers.ErrUnsavable) || errors.Is(err, tiers.ErrBadCheckpoint) || errors.As(err, &pull) && pull.Lasting
}

// runsJobsFile reports whether an error is about a program that the job was to leave.
func (r *grading) runsJobsFile(err error) bool {
	var start *tiers.StartError
	return errors.As(err, &start) && strings.Contains(start.Program, "/") && r.kept.hold(start.Program)
}

// tryAlone shows whether the grader can start where no job has been.
func (r *grading) tryAlone(ctx context.Context) error {
	r.handover = &tiers.Handover{}
	return r.inSandbox(ctx, func(sandbox tiers.Sandbox) error {
		_, err := sandbox.Start(ctx, tiers.Command{Args: jobspec.Argv(r.Job), Env: r.environment(sandbox.Info(), nil), Stdout: io.Discard, Stderr: io.Discard})
		return err
	})
}

// unable returns the error of a grader that no other attempt would get a score from.
func (r *grading) unable(err error) error {
	hint := input.HintOf(err)
	if start := (*tiers.StartError)(nil); errors.As(err, &start) {
		hint = r.startHint(start)
	}
	return inputError{input.WithHint(errors.New("the grader failed: "+err.Error()), hint)}
}

// judge turns the end of the grader's command into the job's score.
func (r *grading) judge(sandbox tiers.Sandbox) (err error) {
	if judgeCaps(r.gateway, r.own); r.own.Status != jobs.Error {
		err = r.readVerdict(sandbox)
	}
	end := *r.own
	if !r.job.Passed() || err != nil { // also if it has made a 0 of its provider's fault
		if end.Status == jobs.Completed {
			records.Decide(&end, jobs.Failed, "its grader gave no pass")
		}
		_ = excuse(r.gateway, &end) // the job is not run again for that, since it costs money
	}
	if end.Status == jobs.Error {
		return r.unable(input.WithHint(errors.New(end.Message), end.Hint))
	}
	return err
}

func (r *grading) readVerdict(sandbox tiers.Sandbox) error {
	// By a signal too: code of the job's that it runs must not gain by killing it.
	if r.own.Status == jobs.Timeout || r.own.Status == jobs.Killed || diedOfSignal(r.own) {
		r.score(0, nil, "the grader was stopped: "+r.own.Message)
		return nil
	}
	files, err := sandbox.Files()
	if err != nil {
		return err
	}
	score, named, err := readScore(files, scoreFile)
	switch {
	case err == nil:
		r.score(score, named, "the grader gave a score of "+strconv.FormatFloat(score, 'g', -1, 64))
	case errors.Is(err, errNoNumber):
		r.score(0, named, "the grader's score is no finite number, and counts as 0")
		r.own.Warnings = append(r.own.Warnings, err.Error())
	case r.own.Status == jobs.Failed && (errors.Is(err, errBadScore) || errors.Is(err, fs.ErrNotExist)): // it may have crashed halfway, on a wrong answer
		r.score(0, nil, "the grader "+r.own.Message)
	case errors.Is(err, fs.ErrNotExist):
		r.score(1, nil, "")
	default:
		return err
	}
	return nil
}

func diedOfSignal(r *jobs.Result) bool {
	const lastSignal = 64
	return r.ExitCode != nil && *r.ExitCode > 128 && *r.ExitCode <= 128+lastSignal
}

// score gives the job its score, with the reason if that is no pass.
func (r *grading) score(score float64, named map[string]float64, why string) {
	job := r.job
	switch job.Score, job.Scores = &score, named; {
	case job.Status == jobs.Timeout || job.Status == jobs.Killed:
	case job.Passed():
		job.Status, job.Message, job.Hint = jobs.Completed, "", ""
	case job.Status == jobs.Failed:
		job.Message += "; " + why
	default:
		job.Status, job.Message = jobs.Failed, why
	}
}

// record puts how the grader ended into the job's result.
func (r *grading) record() {
	own := r.own
	r.job.Grader = &jobs.Grading{
		Status: own.Status, Limit: own.Limit, Message: own.Message, ExitCode: own.ExitCode, Stdout: own.Stdout, Stderr: own.Stderr,
		Truncated: own.Truncated, DurationMS: own.DurationMS, Usage: own.Usage, Refusals: own.Refusals,
	}
	for _, warning := range own.Warnings {
		r.job.Warnings = append(r.job.Warnings, "the grader: "+warning)
	}
}
