package jobs

import (
	"sbx/capability"
)

// Grader is a step that scores what a job left. It runs in a sandbox of its own,
// once the job's processes are dead. Its fields are as in Job, but its files
// and uploads go to /grader.
type Grader struct {
	Command    []string               `json:"command,omitempty"`
	Shell      string                 `json:"shell,omitempty"`
	Env        map[string]string      `json:"env,omitempty"`
	Files      map[string]string      `json:"files,omitempty"`
	Uploads    []Upload               `json:"uploads,omitempty"`
	Capability *capability.Capability `json:"capability"`
	// SameSandbox shows it all that the job changed, and not only the working
	// folder and the writable paths.
	SameSandbox bool `json:"same_sandbox,omitempty"`
}

// Grading is how a job's grader ended. Its fields are as in Result, but Status
// is about the grader's own command and says nothing of the score.
type Grading struct {
	Status     Status     `json:"status"`
	Limit      Limit      `json:"limit,omitempty"`
	Message    string     `json:"message"`
	ExitCode   *int       `json:"exit_code"`
	Stdout     string     `json:"stdout"`
	Stderr     string     `json:"stderr"`
	Truncated  bool       `json:"truncated"`
	DurationMS float64    `json:"duration_ms"`
	Usage      Usage      `json:"resource_usage"`
	Refusals   []Decision `json:"refusals,omitempty"`
}
