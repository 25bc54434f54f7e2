// Package api holds the messages of the HTTP API that are not records of package
// jobs. The scheduler serves it and package client calls it.
package api

import (
	"sbx/internal/access"
	"sbx/internal/wire"
	"sbx/jobs"
)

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
	Key string `json:"key"`
	New bool   `json:"new,omitempty"`
	// Env is what the jobs' read_env permission draws on.
	Env map[string]string `json:"env,omitempty"`
	// Toolbox and Home are as in Creation. Home makes the batch local.
	Toolbox *jobs.Toolbox `json:"toolbox,omitempty"`
	Home    string        `json:"home,omitempty"`
	// These are as in jobs.Batch.
	Local bool   `json:"local,omitempty"`
	Path  string `json:"path,omitempty"`
}

// Retry asks to run the jobs of a batch that have no verdict.
type Retry struct {
	// Retries is the batch's count as the client last saw it. A repeated request
	// then starts nothing more.
	Retries int `json:"retries"`
	// Budget replaces those of the batch's caps that it sets.
	Budget jobs.Budget `json:"budget,omitzero"`
	Local  bool        `json:"local,omitempty"` // as in jobs.Batch
	Home   string      `json:"home,omitempty"`  // as in Submission
}

// TokenRequest asks for a new token.
type TokenRequest struct {
	Name string      `json:"name"`
	Role access.Role `json:"role"`
}

// IssuedToken is a new token. The server cannot show it again.
type IssuedToken struct {
	// Token is, for the role usage, a URL for any NATS client.
	Token string   `json:"token"`
	URLs  []string `json:"urls"`
}

// Revocation says what a request to revoke did.
type Revocation struct {
	Revoked int `json:"revoked"` // tokens that had the name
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
	Chunks  []wire.LogChunk `json:"chunks"`
	Cursor  uint64          `json:"cursor"` // for the next request
	More    bool            `json:"more"`   // another page is ready now
	Ended   bool            `json:"ended"`  // the job has its result
}

// Clearance says what a request to clear the audit log did.
type Clearance struct {
	Cleared int64 `json:"cleared"` // events
}

// Empty is the answer of a request that has nothing to tell.
type Empty struct{}

// Local is what sbx local prints: where a program on this machine finds the API.
type Local struct {
	// Socket is the path of a unix socket, which needs no token.
	Socket string `json:"socket"`
	// Home and Lock are set if a worker in the background does the work. It stays for
	// as long as someone holds a shared flock on the file Lock.
	Home string `json:"home,omitempty"`
	Lock string `json:"lock,omitempty"`
}
