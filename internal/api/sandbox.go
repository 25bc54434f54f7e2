package api

import (
	"encoding/json"

	"sbx/internal/jobspec"
	"sbx/internal/wire"
	"sbx/jobs"
)

// Creation asks for a persistent sandbox.
type Creation struct {
	jobspec.Sandbox
	// Capability is laid over the checkpoint's, or else over the default.
	Capability json.RawMessage `json:"capability,omitempty"`
	// CallerEnv is what the read_env permission draws on.
	CallerEnv map[string]string `json:"caller_env,omitempty"`
	// Parts lists the digests of an image that was uploaded.
	Parts   []string      `json:"parts,omitempty"`
	Toolbox *jobs.Toolbox `json:"toolbox,omitempty"`
	// Home names the worker in the background that is to hold it.
	Home string `json:"home,omitempty"`
	// WaitSeconds is how long to wait for a worker that has room.
	WaitSeconds *float64 `json:"wait_seconds,omitempty"`
}

// Placement is a Creation that a scheduler has checked, as it goes to a worker.
type Placement struct {
	jobspec.Sandbox
	CallerEnv map[string]string `json:"caller_env,omitempty"`
	Toolbox   *jobs.Toolbox     `json:"toolbox,omitempty"`
	// Parts names the objects of an image that was sent, by their digests.
	Parts map[string]string `json:"parts,omitempty"`
	Start *Start            `json:"start,omitempty"`
}

// Start is the checkpoint that a sandbox is to start from.
type Start struct {
	Name   string `json:"name"`
	Object string `json:"object"`
	SHA256 string `json:"sha256"`
	Image  string `json:"image,omitempty"`
}

// ExecLine is one line of a command's stream. The first has an ID, if the command
// started, and the last a Result or a Problem.
type ExecLine struct {
	ID      string       `json:"exec_id,omitempty"`
	Stream  wire.Stream  `json:"stream,omitempty"`
	Data    []byte       `json:"data,omitempty"`
	Result  *jobs.Result `json:"result,omitempty"`
	Problem *Problem     `json:"problem,omitempty"`
}

// Saving asks for a checkpoint of a sandbox.
type Saving struct {
	Sandbox string `json:"sandbox_id"`
	// Replace allows a name that is taken.
	Replace bool `json:"replace,omitempty"`
}

// Restoring asks to put a sandbox back to a checkpoint.
type Restoring struct {
	Checkpoint string `json:"checkpoint"`
}
