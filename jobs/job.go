// Package jobs holds the plain data that clients, schedulers and workers
// exchange: jobs, batches and results.
package jobs

import "sbx/capability"

// Job is one run of one command, with its templates expanded. A job of a batch
// file that has three samples is three Jobs with the same ID.
type Job struct {
	ID     string            `json:"id"`
	Task   string            `json:"task"`
	Sample int               `json:"sample"`
	Labels map[string]string `json:"labels,omitempty"`

	// Exactly one of Command, Shell and Code is set. Code needs its Language.
	Command  []string `json:"command,omitempty"`
	Shell    string   `json:"shell,omitempty"`
	Code     string   `json:"code,omitempty"`
	Language string   `json:"language,omitempty"`
	// Context holds more facts for the capability's rules.
	Context map[string]any `json:"context,omitempty"`

	// From names a checkpoint whose files the job, or else its Setup, starts with.
	From  string `json:"from,omitempty"`
	Setup *Setup `json:"setup,omitempty"`

	Env   map[string]string `json:"env,omitempty"`
	Stdin string            `json:"stdin,omitempty"`

	// Files maps a slash-separated path in the working folder to its text. They
	// are written after Uploads, so they win where both name a path.
	Files   map[string]string `json:"files,omitempty"`
	Uploads []Upload          `json:"uploads,omitempty"`

	// Artifacts are doublestar globs in the working folder. A match that is a
	// folder brings back all that is in it.
	Artifacts []string `json:"artifacts,omitempty"`

	// Grader, if set, gives the score in place of the exit code.
	Grader *Grader `json:"grader,omitempty"`

	// ExpectStdout must occur in stdout for the job to be Completed.
	ExpectStdout string `json:"expect_stdout,omitempty"`

	// Requires names labels that the job's worker must have. An empty value
	// matches any.
	Requires map[string]string `json:"requires,omitempty"`

	// Capability is complete: the batch's, with the job's own keys and its
	// timeout merged over it.
	Capability *capability.Capability `json:"capability"`
}

// Upload is a local file or folder that travels with a batch, packed as a tar
// archive. A file is one entry named "."; a folder is an entry "./" followed by
// its content. Entries are regular files, folders and symbolic links.
type Upload struct {
	// To is the path in the working folder that the entry "." takes.
	To string `json:"to"`
	// SHA256 is the archive's digest in hex, under which the batch stores it.
	SHA256 string `json:"sha256"`
}
