package jobs

import (
	"sbx/capability"
)

// Status is the verdict on a job.
type Status string

// The statuses. Cancelled, Skipped and Error say nothing about the job's own
// merit, and carry no score.
const (
	Completed Status = "completed" // exit 0 and the expected output, or a pass by its grader
	Failed    Status = "failed"    // any other end of the job's own making
	Timeout   Status = "timeout"   // the wall clock ran out
	Killed    Status = "killed"    // it went over the limit in Result.Limit
	Denied    Status = "denied"    // it was refused before it ran
	Cancelled Status = "cancelled" // by a user
	Skipped   Status = "skipped"   // the batch's budget ran out first
	Error     Status = "error"     // not the job's doing
)

// Statuses returns every status, in the order that summaries list them.
func Statuses() []Status {
	return []Status{Completed, Failed, Timeout, Killed, Denied, Cancelled, Skipped, Error}
}

// Score returns the score that the status implies, or nil if it implies none.
func (s Status) Score() *float64 {
	switch s {
	case Completed:
		return new(1.0)
	case Failed, Timeout, Killed, Denied:
		return new(0.0)
	default:
		return nil
	}
}

// Verdict reports whether the status is a judgement of the job. A retry runs
// only the jobs that have none.
func (s Status) Verdict() bool { return s.Score() != nil }

// Limit names the limit at which a job was killed.
type Limit string

// The limits that kill.
const (
	LimitMemory Limit = "memory"
	LimitCPU    Limit = "cpu"
	LimitDisk   Limit = "disk"
	LimitTokens Limit = "tokens"
	LimitCost   Limit = "cost"
	// LimitPIDs kills only where the kernel cannot refuse a new process instead.
	LimitPIDs Limit = "pids"
)

// Result is the one record of how a job ended.
type Result struct {
	Batch  string `json:"batch"`
	ID     string `json:"id"`
	Task   string `json:"task"`
	Sample int    `json:"sample"`
	JobID  string `json:"job_id"`

	Status   Status   `json:"status"`
	Limit    Limit    `json:"limit,omitempty"`
	Message  string   `json:"message"`
	Hint     string   `json:"hint,omitempty"` // what to change, for some denials and errors
	ExitCode *int     `json:"exit_code"`      // nil if no command ran; 128+N for signal N
	Score    *float64 `json:"score"`

	// Scores are the named ones that a grader wrote, and Grader is set if one ran.
	Scores map[string]float64 `json:"scores,omitempty"`
	Grader *Grading           `json:"grader,omitempty"`

	// In JSON, bytes that are not UTF-8 become U+FFFD. The job's logs are exact.
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated"`

	DurationMS  float64           `json:"duration_ms"`
	Usage       Usage             `json:"resource_usage"`
	Tier        capability.Tier   `json:"tier"`
	Image       string            `json:"image,omitempty"` // the digest of the one that it ran in
	Enforcement []string          `json:"enforcement"`
	Worker      string            `json:"worker"`
	Attempts    int               `json:"attempts"`
	Artifacts   []Artifact        `json:"artifacts"`
	Labels      map[string]string `json:"labels"`
	TraceID     string            `json:"trace_id"`

	// Charges add up to the tokens and the cost in Usage, which cover all attempts.
	Charges Bill `json:"charges,omitempty"`
	// Refusals are the requests that the worker turned down, and Allowed the hosts that it let the job reach.
	Refusals []Decision `json:"refusals,omitempty"`
	Allowed  []Decision `json:"allowed,omitempty"`

	// Warnings say what did not change the verdict but may explain it, such as
	// a process cap that was hit or an artifact that was left behind.
	Warnings []string `json:"warnings,omitempty"`
}

// Usage is what a job's whole process tree used.
type Usage struct {
	CPUSeconds     float64 `json:"cpu_seconds"`
	PeakMemoryMB   float64 `json:"peak_memory_mb"`
	TokensUsed     int64   `json:"tokens_used"`
	CostUSD        USD     `json:"cost_usd"`
	ElapsedSeconds float64 `json:"elapsed_seconds"`
}

// Artifact is a file that a job left behind.
type Artifact struct {
	Name       string `json:"name"` // its path in the working folder, with slashes
	Size       int64  `json:"size"`
	SHA256     string `json:"sha256"`
	Executable bool   `json:"executable,omitempty"`
}

// Passed reports whether the job has a score of 1 or more. With a grader, one that
// timed out or was killed may have.
func (r *Result) Passed() bool { return r.Score != nil && *r.Score >= 1 }

// Spend returns the money and tokens that the job used.
func (r *Result) Spend() Spend { return Spend{CostUSD: r.Usage.CostUSD, Tokens: r.Usage.TokensUsed} }
