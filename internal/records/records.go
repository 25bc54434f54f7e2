// Package records fills in the records that users read: results and audit events.
package records

import (
	"cmp"
	"strings"
	"time"

	"sbx/jobs"
)

// Stamp returns the event as of now, with its defaults.
func Stamp(e jobs.Event) jobs.Event {
	e.Time = time.Now().Truncate(time.Microsecond)
	e.Timestamp, e.Level, e.Count = float64(e.Time.UnixMicro())/1e6, cmp.Or(e.Level, jobs.LevelInfo), max(e.Count, 1)
	if e.Details == nil {
		e.Details = map[string]any{}
	}
	return e
}

// NewResult returns a result that names the job and has no verdict yet.
func NewResult(batch, jobID string, job *jobs.Job) *jobs.Result {
	r := &jobs.Result{
		Batch: batch, ID: job.ID, Task: job.Task, Sample: job.Sample, JobID: jobID,
		Enforcement: []string{}, Artifacts: []jobs.Artifact{}, Labels: job.Labels,
	}
	if job.Capability != nil {
		r.Tier = job.Capability.Tier
	}
	if r.Labels == nil {
		r.Labels = map[string]string{}
	}
	return r
}

// Decide sets the status, the score that follows from it, and the message.
func Decide(r *jobs.Result, status jobs.Status, message string) *jobs.Result {
	r.Status, r.Score, r.Scores, r.Message = status, status.Score(), nil, message
	return r
}

// LastWords returns the last line on the stderr of a job that failed, which often says why.
// If only its grader objected, that is the grader's.
func LastWords(r *jobs.Result) string {
	if r.Status != jobs.Failed {
		return ""
	}
	stderr := strings.TrimSpace(r.Stderr)
	if r.Grader != nil && r.ExitCode != nil && *r.ExitCode == 0 {
		stderr = strings.TrimSpace(r.Grader.Stderr)
	}
	return strings.TrimSpace(stderr[strings.LastIndexByte(stderr, '\n')+1:])
}

// Charge sets the charges, and the totals that follow from them.
func Charge(r *jobs.Result, bill jobs.Bill) {
	total := bill.Total()
	r.Charges, r.Usage.CostUSD, r.Usage.TokensUsed = bill, total.CostUSD, total.Tokens
}
