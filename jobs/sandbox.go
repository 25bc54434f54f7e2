package jobs

import (
	"time"

	"sbx/capability"
)

// DefaultIdle is how long a persistent sandbox lasts unused, unless it is given a time.
const DefaultIdle = 30 * time.Minute

// SandboxStatus says where a persistent sandbox stands.
type SandboxStatus string

// The statuses. A sandbox in one of the first three takes commands.
const (
	SandboxCreated   SandboxStatus = "created"   // it has run no command yet
	SandboxRunning   SandboxStatus = "running"   // a command is running
	SandboxStopped   SandboxStatus = "stopped"   // none is, but daemons may be
	SandboxExpired   SandboxStatus = "expired"   // it went unused for too long
	SandboxFailed    SandboxStatus = "failed"    // it went too far over a limit to be kept
	SandboxLost      SandboxStatus = "lost"      // with its worker, or by a fault of that
	SandboxDestroyed SandboxStatus = "destroyed" // by a user
)

// Live reports whether a sandbox in this status takes commands.
func (s SandboxStatus) Live() bool {
	return s == SandboxCreated || s == SandboxRunning || s == SandboxStopped
}

// Sandbox is a persistent sandbox as it stands.
type Sandbox struct {
	ID     string          `json:"sandbox_id"`
	Status SandboxStatus   `json:"status"`
	Tier   capability.Tier `json:"tier"`
	Name   string          `json:"name,omitempty"`
	// Message says why it has ended, or takes no more commands.
	Message string `json:"message,omitempty"`

	Worker      string   `json:"worker"`
	Workspace   string   `json:"workspace"`
	Image       string   `json:"image,omitempty"` // the digest
	From        string   `json:"from,omitempty"`  // the checkpoint that it last started from
	Enforcement []string `json:"enforcement"`
	// Execs counts its commands so far, and Running those that have not ended.
	Execs   int `json:"execs"`
	Running int `json:"running"`
	// Usage is that of its whole life. Charges add up to the tokens and the cost.
	Usage   Usage `json:"resource_usage"`
	Charges Bill  `json:"charges,omitempty"`

	Creator   string    `json:"creator,omitempty"` // the name of a token
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is set while it is idle, and EndedAt once it has ended.
	ExpiresAt  time.Time              `json:"expires_at,omitzero"`
	EndedAt    time.Time              `json:"ended_at,omitzero"`
	Labels     map[string]string      `json:"labels,omitempty"`
	Capability *capability.Capability `json:"capability"`
}

// Exec is a command for a persistent sandbox.
type Exec struct {
	// These are as in Job.
	Command  []string          `json:"command,omitempty"`
	Shell    string            `json:"shell,omitempty"`
	Code     string            `json:"code,omitempty"`
	Language string            `json:"language,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Stdin    string            `json:"stdin,omitempty"`
	Context  map[string]any    `json:"context,omitempty"`

	// Dir is absolute, or starts at the sandbox's working folder.
	Dir string `json:"cwd,omitempty"`
	// User is USER or USER:GROUP, by name or number. Empty is the sandbox's own.
	User string `json:"user,omitempty"`
	// These two replace the capability's, unless they are zero.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
	MaxOutputBytes int64   `json:"max_output_bytes,omitempty"`
	// Terminal, if set, gives the command one. All of its output is then stdout.
	Terminal *Window `json:"terminal,omitempty"`
}

// Window is the size of a terminal.
type Window struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Checkpoint is the saved files of a sandbox.
type Checkpoint struct {
	Name    string `json:"name"`
	Sandbox string `json:"sandbox_id"` // the one that it was saved from
	Size    int64  `json:"size"`       // of its archive, in bytes
	SHA256  string `json:"sha256"`
	Image   string `json:"image,omitempty"` // the digest of the one that it lies on

	Creator    string                 `json:"creator,omitempty"`
	CreatedAt  time.Time              `json:"created_at"`
	Capability *capability.Capability `json:"capability"`
}
