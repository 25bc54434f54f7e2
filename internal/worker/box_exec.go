package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/records"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
	"sbx/jobs"
)

// An order is one command for a box.
type order struct {
	*jobs.Exec
	job  *jobs.Job
	user string // who asked
	// stdin may be nil. stdout and stderr, if set, get the output, and the result none.
	stdin          io.Reader
	stdout, stderr io.Writer
	// started is called with the command's id, once that can be used.
	started func(id string)
}

// exec runs a command. An error means that it has no result, and may have run in part.
func (b *box) exec(ctx context.Context, y *body, o order) (*jobs.Result, error) {
	number, running := b.count(1)
	defer b.count(-1)
	e := y.Execution
	e.Job, o.job.ID = o.job, strconv.Itoa(number)
	e.Job.Env, e.Job.Context = over(b.spec.Env, o.job.Env), over(b.spec.Context, o.job.Context)
	result := e.newResult()
	info := y.sandbox.Info()
	result.Enforcement, result.Image = info.Enforcement, info.Image
	ctx, span := telemetry.Start(telemetry.InJob(ctx, e.JobID), "exec", trace.WithAttributes(telemetry.JobID.String(e.JobID)))
	defer endSpan(span, result)

	var err error
	if result.Warnings, err = (admission{trail: e.trail, agent: b.agent(), user: o.user, scan: "deny"}).admit(e.Job); err != nil {
		records.Decide(result, jobs.Denied, err.Error()).Hint = input.HintOf(err)
		return result, nil
	}
	decisions := e.trail.Watch()
	switch limit, spent := e.Job.Capability.Limits.MaxPIDs, y.gateway.Purse.Breach(); {
	case spent != nil:
		err = &tiers.Refusal{Reason: "the sandbox has spent its cap: " + spent.Message, Hint: "its files can still be copied or saved; create another to go on"}
	case int64(running) > limit:
		err = &tiers.Refusal{Reason: fmt.Sprintf("the sandbox is running %d commands, which is its max_pids", limit), Hint: "wait for one to end"}
	default:
		err = y.run(ctx, &e, o, result)
		e.noteEgress(ctx, y.sandbox)
	}
	result.Allowed, result.Refusals = decisions()
	records.Charge(result, y.gateway.Purse.Bill())
	var start *tiers.StartError
	switch {
	case errors.As(err, new(*tiers.Refusal)):
		records.Decide(result, jobs.Denied, err.Error()).Hint, err = input.HintOf(err), nil
	case errors.As(err, &start):
		records.Decide(result, jobs.Failed, start.Error())
		result.ExitCode, result.Hint, err = new(start.ExitCode()), e.startHint(start), nil
	case err != nil && cmp.Or(ctx.Err(), y.ctx.Err()) != nil:
		records.Decide(result, jobs.Cancelled, cmp.Or(context.Cause(y.ctx), context.Cause(ctx)).Error())
	case err != nil:
		records.Decide(result, jobs.Error, err.Error())
	}
	e.trail.Note(endEvent(e.Job, result, o.user, map[string]any{"exec": e.Job.ID}))
	return result, err
}

// over returns a map with the entries of another over it.
func over[V any](under, own map[string]V) map[string]V {
	if len(under) == 0 {
		return own
	}
	both := maps.Clone(under)
	maps.Copy(both, own)
	return both
}

func (y *body) run(ctx context.Context, e *Execution, o order, result *jobs.Result) error {
	limits, info := e.Job.Capability.Limits, y.sandbox.Info()
	stdout, stderr := newCapture(limits.MaxOutputBytes, o.stdout), newCapture(limits.MaxOutputBytes, o.stderr)
	_, ownHome := e.Job.Env["HOME"]
	spec := tiers.Exec{Dir: o.Dir, User: o.User, UsersHome: !ownHome, Terminal: (*tiers.Window)(o.Terminal)}
	spec.Command = tiers.Command{Args: jobspec.Argv(e.Job), Snippet: snippetOf(e.Job), Env: e.environment(info, y.served), Stdin: o.stdin, Stdout: stdout, Stderr: stderr}
	// The default cap is on what is kept. In a stream it would only cut data short.
	if o.stdout != nil && (o.Terminal != nil || o.MaxOutputBytes == 0 && limits.MaxOutputBytes == capability.Default().Limits.MaxOutputBytes) {
		spec.Stdout, spec.Stderr = o.stdout, o.stderr
	}
	if name := jobspec.CodeFile(e.Job); name != "" {
		if err := y.sandbox.WriteFile(ctx, name, 0o644, strings.NewReader(e.Job.Code)); err != nil {
			return fmt.Errorf("write the snippet: %w", err)
		}
		spec.Args[len(spec.Args)-1] = path.Join(info.Workspace, name)
	}
	if cold, ok := y.sandbox.(tiers.Warmer); ok {
		if err := cold.Warm(ctx); err != nil {
			return err
		}
	}
	e.trail.Note(startEvent(e.Job, o.user, map[string]any{"exec": e.Job.ID, "cwd": o.Dir, "as": o.User}))

	before, full, begun := y.monitor.last(), y.monitor.disk.settled(), time.Now()
	timed, cancel := context.WithTimeout(ctx, time.Duration(limits.TimeoutSeconds*float64(time.Second)))
	defer cancel()
	end := &ending{}
	tree, err := y.sandbox.Exec(timed, spec)
	if err == nil {
		r := y.monitor.add(e.Job.ID, tree)
		o.started(r.id)
		err = y.see(timed, r, end, timeoutBreach(limits))
	} else if timed.Err() != nil {
		err, end.breach = nil, timeoutBreach(limits)
	}
	if err = cmp.Or(ctx.Err(), y.ctx.Err(), err); err != nil { // the end of the sandbox reaches ctx later than the command
		return err
	}
	if end.elapsed = time.Since(begun); end.breach == nil {
		end.breach, err = y.monitor.diskSince(full, end.elapsed)
	}
	if err = cmp.Or(err, y.judge(end, before)); err != nil {
		return err
	}
	end.report(result, limits)
	result.Stdout, result.Stderr, result.Truncated = stdout.String(), stderr.String(), stdout.omitted()+stderr.omitted() > 0
	if result.Status == jobs.Failed {
		result.Hint = imageHint(e.Job.Capability, result.Stderr)
	}
	if o.stdout != nil {
		result.Stdout, result.Stderr = "", ""
		return errors.Join(stdout.finishLive(), stderr.finishLive())
	}
	return nil
}

// see waits for a command to end, and kills its tree for the timeout if ctx ends first.
func (y *body) see(ctx context.Context, r *run, end *ending, timeout *breach) (err error) {
	select {
	case <-r.tree.Exited():
	case <-ctx.Done():
		_, _ = y.monitor.measure(r) // while there is something to measure
		err = y.monitor.kill(r, timeout)
	}
	var waitErr, usageErr error
	end.exit, waitErr = r.tree.Wait()
	end.usage, usageErr = y.monitor.release(r)
	select {
	case end.breach = <-r.killed:
	default:
		end.breach = check(tiers.Usage{CPU: end.usage.CPU}, y.Job.Capability.Limits)
	}
	return cmp.Or(err, waitErr, usageErr)
}

// judge finds the limits of the whole sandbox at which the kernel, or the gateway, ended a command.
func (y *body) judge(end *ending, before tiers.Usage) error {
	limits := y.Job.Capability.Limits
	if spent := y.gateway.Purse.Breach(); spent != nil {
		end.breach = &breach{spent.Limit, spent.Message}
	}
	if end.breach != nil || end.exit.Code == 0 {
		return nil
	}
	now, err := y.sandbox.Usage()
	switch end.usage.TasksRefused = now.TasksRefused && !before.TasksRefused; {
	case end.exit.Code == exitKilled && now.MemoryKills > before.MemoryKills:
		end.usage.PeakMemory = limits.MaxMemoryMB * mebibyte
		end.breach = memoryBreach(end.usage.PeakMemory, limits)
	case end.exit.Code == 128+sigXFSZ:
		end.breach = diskBreach(limits.MaxDiskMB*mebibyte, limits)
	}
	return err
}
