package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/trace"

	"sbx/capability"
	"sbx/cmd/internal/inbox"
	"sbx/cmd/internal/machine"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/records"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
	"sbx/internal/worker"
	"sbx/jobs"
)

type runFlags struct {
	capabilityFlags
	snippetFlags
	operator     operatorFlags
	timeout      string
	env, context []string
	json         bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run one command in one sandbox",
		Long: `Run one command in one sandbox on this machine. It starts in the current folder, and
its stdin, stdout and stderr stream through.

The exit code is the command's own, or 124 after a timeout, 137 if it was killed at a
limit, 125 if sbx failed or refused, 126 if it cannot be executed, 127 if it is not found.`,
		Example: `  sbx run -- python3 -c 'print("hello")'
  sbx run --tier gvisor --image python:3.12-slim -- python3 --version
  sbx run --config capability.yaml --timeout 120 -- node agent.js
  sbx run --language ruby --code 'puts 6 * 7'`,
		Args: func(_ *cobra.Command, args []string) error {
			return f.checkArgs(args, "for example: sbx run -- echo hello")
		},
		RunE: func(command *cobra.Command, args []string) error {
			if flags := command.Flags(); flags.Changed("server") || flags.Changed("token") {
				a.warn("sbx run always uses this machine; for a server, use sbx submit -- COMMAND")
			}
			o, badFlags := f.operator.outfit()
			job, err := f.job(args)
			if err = cmp.Or(badFlags, err); err == nil {
				err = cmp.Or(o.checkOffer(job.Capability), o.allowMounts(job.Capability))
			}
			if err == nil {
				err = a.withMachine(o.machineFlags, func(m *machine.Machine) error {
					return withLocalImage(job.Capability, func(parts func(string) io.Reader) error {
						return a.run(command.Context(), m, o, worker.Execution{Job: job, OpenUpload: parts}, f.json)
					})
				})
			}
			return exitWith(exitCannotRun, err)
		},
	}
	f.capabilityFlags.register(command)
	f.snippetFlags.register(command)
	f.operator.register(command)
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&f.timeout, "timeout", "", "wall-clock limit, in `seconds` or as 5m (default: the capability's, 60)")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set `NAME=value`, or pass on NAME; may be repeated")
	flags.StringArrayVar(&f.context, "context", nil, contextUsage)
	flags.BoolVar(&f.json, "json", false, "print the result as JSON in place of the command's output")
	// Accepted like any operator's flag, but there is one job, and its caller may have anything.
	for _, name := range []string{"slots", "memory", "label", "allow-path", "allow-tier", "allow-registry"} {
		_ = flags.MarkHidden(name)
	}
	return command
}

func (f *runFlags) job(args []string) (*jobs.Job, error) {
	c, err := f.over(capability.Default())
	if err != nil {
		return nil, err
	}
	if f.timeout != "" {
		if c.Limits.TimeoutSeconds, err = input.ParseSeconds(f.timeout); err != nil {
			return nil, fmt.Errorf("--timeout: %w", err)
		}
	}
	job := &jobs.Job{ID: "1", Task: "1", Command: args, Code: f.code, Language: f.language, Capability: c}
	var badEnv, badContext error
	job.Env, badEnv = pairs("--env", f.env, environment())
	job.Context, badContext = contextOf(f.context)
	// A local command's arguments need not be text.
	named := *job
	if len(args) > 0 {
		named.Command = []string{strings.ToValidUTF8(args[0], "?")}
	}
	return job, cmp.Or(badEnv, badContext, jobspec.CheckCommand(&named), decide.Refusal(c))
}

// run completes an execution that has its job, and carries it out.
func (a *app) run(ctx context.Context, m *machine.Machine, o *outfit, e worker.Execution, asJSON bool) error {
	job := e.Job
	if e.Tier = m.Unproven(job.Capability.Tier); e.Tier == nil {
		if err := choose(ctx, m, &e); err != nil {
			return err
		}
	}
	for _, warning := range job.Capability.Warnings() {
		a.warn(warning)
	}
	stdout, stderr := &tally{w: os.Stdout}, &tally{w: os.Stderr}
	e.Log, e.JobID, e.Worker, e.Attempt = a.log, uuid.NewString(), worker.NewName(), 1
	e.Network, e.CallerEnv, e.Stdin, o.ownJobs = o.network, environment(), os.Stdin, true
	e.Images = o.images(m, func(reference string, bytes int64) { say("[sandbox] %s", describePull(reference, bytes)) })
	e.Audit = func(event jobs.Event) {
		if err := inbox.Inbox(m.DataDir).Leave(event); err != nil {
			a.log.Warn("cannot keep an audit event", "error", err)
		}
	}
	e.Caller = a.caller(m, job, e.CallerEnv)
	if c := job.Capability; c.Image != "" && c.Filesystem.Mode == capability.ReadWrite && len(c.Filesystem.WritablePaths) == 0 && e.Caller.Dir != "" {
		a.warn("mode read_write lets the command change " + e.Caller.Dir + " on this machine too; sbx submit shares no folder")
	}
	e.Created = func() {
		say("[sandbox] created  id=%s  tier=%s", e.JobID, job.Capability.Tier)
		say("[sandbox] running  $ %s", plain(clip(strings.Join(jobspec.Argv(job), " "), 2000)))
	}
	if !asJSON {
		// The default cap is on what is stored. Here it would only cut a pipe's data short.
		e.LiveStdout, e.LiveStderr = stdout, stderr
		e.Uncapped = !job.Capability.Stated("resource_limits.max_output_bytes")
	}

	ctx, span := telemetry.StartJob(ctx, e.JobID, trace.WithLinks(trace.LinkFromContext(callersTrace(ctx))))
	result, err := executeOrFallBack(ctx, m, e)
	if span.End(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		records.Decide(result, jobs.Cancelled, context.Cause(ctx).Error())
	}
	if asJSON {
		err = jsonLines(os.Stdout).Encode(result)
	} else {
		err = errors.Join(stdout.finish(result.Stdout), stderr.finish(result.Stderr))
	}
	if stderr.midLine || stdout.midLine && isTerminal(os.Stdout) {
		say("")
	}
	code := conclude(result)
	if err != nil && !errors.Is(err, syscall.EPIPE) { // the command learnt of a closed pipe itself
		return fmt.Errorf("write the command's output: %w", err)
	}
	return exitQuietly(code)
}

func choose(ctx context.Context, m *machine.Machine, e *worker.Execution) error {
	err := m.Choose(ctx, e.Job.Capability, true)
	e.Tier = m.Tiers[e.Job.Capability.Tier]
	return err
}

// executeOrFallBack probes the tier only if the command could not start. If the tier is at
// fault, the outcome is that of Choose, and the audit log hears nothing of the false start.
func executeOrFallBack(ctx context.Context, m *machine.Machine, e worker.Execution) (*jobs.Result, error) {
	var exceptions []jobs.Event
	first, tried := e, e.Job.Capability.Tier
	first.Audit = func(event jobs.Event) {
		if event.Category == jobs.AboutExecution && event.Level == jobs.LevelCritical { // which only Execute's own goroutine sends
			exceptions = append(exceptions, event)
		} else {
			e.Audit(event)
		}
	}
	result, fault := worker.Execute(ctx, first)
	if errors.Is(fault, worker.ErrNotStarted) && ctx.Err() == nil {
		if err := choose(ctx, m, &e); err != nil {
			return nil, err
		} else if e.Job.Capability.Tier != tried {
			result, _ = worker.Execute(ctx, e) // the result says why
			return result, nil
		}
	}
	for _, event := range exceptions {
		e.Audit(event)
	}
	return result, nil
}

// caller describes this shell to the tier.
func (a *app) caller(m *machine.Machine, job *jobs.Job, env map[string]string) *tiers.Caller {
	caller := &tiers.Caller{Home: decide.Inherit(job.Capability, env)["HOME"]}
	if !decide.SeesHost(job.Capability.Tier) {
		return caller
	}
	dir, err := os.Getwd()
	if err == nil {
		err = m.CanShare(dir)
	}
	if err == nil {
		caller.Dir = dir
	} else {
		a.warn(fmt.Sprintf("the command starts in an empty workspace: %v", err))
	}
	if program, err := exec.LookPath(jobspec.Argv(job)[0]); err == nil && job.Capability.Image == "" {
		caller.Program, _ = filepath.Abs(program)
	}
	return caller
}
