// Package api holds the messages of the HTTP API that are not records of package
// jobs. The scheduler serves it and package client calls it.
package api

import "sbx/jobs"

// A submission is a multipart body with these parts, in this order.
const (
	PartSubmission = "submission" // a Submission
	PartUpload     = "upload"     // any number; the file name is the archive's SHA-256
	PartJobs       = "jobs"       // one jobs.Job a line
)

// Submission describes a batch that is being submitted.
type Submission struct {
	Settings jobs.Settings `json:"settings"`
	// Key identifies the content. An unfinished batch with the same key is
	// resumed, unless New is set.
	Key  string `json:"key"`
	New  bool   `json:"new,omitempty"`
	Path string `json:"path,omitempty"` // as in jobs.Batch
}

// Cancellation says what a request to cancel did.
type Cancellation struct {
	Cancelled int `json:"cancelled"` // jobs that it ended
}

// Sample names one run of a job.
type Sample struct {
	JobID  string `json:"job_id"`
	Sample int    `json:"sample"`
}

// LogPage is some of the output of a job's last attempt. Chunks may overlap
// those of earlier pages.
type LogPage struct {
	Attempt string          `json:"attempt"` // changes when the job starts anew
	Chunks  []jobs.LogChunk `json:"chunks"`
	Cursor  uint64          `json:"cursor"` // for the next request
	More    bool            `json:"more"`   // another page is ready now
	Ended   bool            `json:"ended"`  // the job has its result
}

// Problem is the body of every response that is not a success.
type Problem struct {
	Error string `json:"error"`
	Hint  string `json:"hint,omitempty"`
}
