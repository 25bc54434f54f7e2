package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/decide"
	"sbx/internal/jobspec"
	"sbx/internal/records"
	"sbx/internal/snippet"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

// runCommand runs the job's command in a sandbox that has its files, and puts how that ended into the result.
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
	e.trail.Note(startEvent(e.Job, e.submitter, e.details()))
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
	if e.checkpoint != nil && !written && !uploaded { // such as a venv whose Python this worker lacks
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
