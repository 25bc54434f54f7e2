package api

import "sbx/jobs"

// The states of a job that has no status yet.
const (
	Queued  = "queued"
	Running = "running"
)

// JobRow is what a list shows of a job. Its fields are as in jobs.Result, but long
// texts are cut.
type JobRow struct {
	JobID   string     `json:"job_id"`
	ID      string     `json:"id"`
	Task    string     `json:"task"`
	Sample  int        `json:"sample"`
	Labels  string     `json:"labels"` // key=value, with spaces between
	State   string     `json:"state"`  // its status, Queued or Running
	Limit   jobs.Limit `json:"limit,omitempty"`
	Score   *float64   `json:"score"`
	Message string     `json:"message"`
	Seconds float64    `json:"seconds"`
	jobs.Spend
	Worker   string `json:"worker"`
	Attempts int    `json:"attempts"`
}

// JobPage is a part of the jobs that match a filter.
type JobPage struct {
	Jobs    []JobRow `json:"jobs"`
	Matches int      `json:"matches"`
	// Scored and Passed count among all that match.
	Scored int `json:"scored"`
	Passed int `json:"passed"`
	// Current is false while the server is still reading the batch. Jobs may then be
	// missing, or shown as they were earlier.
	Current bool `json:"current"`
}

// JobDetail is one job.
type JobDetail struct {
	JobRow
	Batch   string `json:"batch"`
	Command string `json:"command"`
	// LiveBytes is how much of each stream is sent while the job runs.
	LiveBytes int64        `json:"live_bytes"`
	Result    *jobs.Result `json:"result"` // nil until it has one
}
