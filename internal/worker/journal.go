package worker

import (
	"crypto/sha256"
	"fmt"

	"sbx/internal/jobspec"
	"sbx/internal/worker/internal/audit"
	"sbx/jobs"
)

// startEvent is that of a command which is about to run.
func startEvent(job *jobs.Job, user string, details map[string]any) jobs.Event {
	if details["tier"] = job.Capability.Tier; job.Code != "" {
		details["language"], details["code_length"] = job.Language, len(job.Code)
	}
	text := jobspec.Text(job)
	if len(text) > audit.LongestCommand {
		details["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	}
	return jobs.Event{Category: jobs.AboutExecution, Action: "start", Target: text, User: user, Allowed: true, Details: details}
}

// endEvent is that of a result. A kill counts as a refusal, and so is always kept.
func endEvent(job *jobs.Job, r *jobs.Result, user string, details map[string]any) jobs.Event {
	e := jobs.Event{Category: jobs.AboutExecution, Action: string(r.Status), Level: jobs.LevelError, Target: jobspec.Text(job), User: user, Allowed: true, Details: details}
	if details["error"], details["limit"] = r.Message, string(r.Limit); r.ExitCode != nil {
		details["exit_code"], details["execution_time"] = *r.ExitCode, r.Usage.ElapsedSeconds
	}
	switch r.Status {
	case jobs.Completed:
		e.Action, e.Level = "complete", jobs.LevelInfo
	case jobs.Timeout, jobs.Killed:
		e.Allowed = false
	case jobs.Denied:
		e.Level, e.Allowed = jobs.LevelWarning, false
	case jobs.Cancelled:
		e.Action, e.Level = "interrupted", jobs.LevelWarning
	case jobs.Error:
		e.Action, e.Level = "exception", jobs.LevelCritical
	}
	return e
}

// fileEvent is that of a transfer, which is an upload or a download.
func fileEvent(action, path, user string, bytes int64) jobs.Event {
	return jobs.Event{Category: jobs.AboutFile, Action: action, Target: path, User: user, Allowed: true, Details: map[string]any{"bytes": bytes}}
}
