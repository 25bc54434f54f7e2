package jobs

import (
	"time"

	"sbx/capability"
)

// Needs is all that a job asks of a worker.
type Needs struct {
	Tier capability.Tier `json:"tier"`
	// MemoryMB is what the worker sets aside while the job runs.
	MemoryMB  int64             `json:"memory_mb"`
	Labels    map[string]string `json:"labels,omitempty"` // as in Job.Requires
	Providers []string          `json:"providers,omitempty"`
	Tools     []string          `json:"tools,omitempty"`
	Paths     []string          `json:"paths,omitempty"` // host paths that the job mounts
}

// Offer is what a worker has for jobs.
type Offer struct {
	// Tiers are those in which it has run a program.
	Tiers     []capability.Tier `json:"tiers"`
	Slots     int               `json:"slots"`
	MemoryMB  int64             `json:"memory_mb"`
	Providers []string          `json:"providers"`
	Tools     []string          `json:"tools,omitempty"`
	Labels    map[string]string `json:"labels"`
	// Paths are the host paths within which jobs may mount.
	Paths []string `json:"paths"`
}

// WorkerState says whether a worker takes jobs.
type WorkerState string

// The states of a worker.
const (
	WorkerReady    WorkerState = "ready"
	WorkerDraining WorkerState = "draining" // it finishes what it has, and then ends
)

// Worker is a live worker, as it describes itself.
type Worker struct {
	Name     string      `json:"name"`
	State    WorkerState `json:"state"`
	Version  string      `json:"version"`
	Platform string      `json:"platform"` // such as linux/amd64
	Offer
	Running    int   `json:"running"`
	Sandboxes  int   `json:"sandboxes"` // persistent ones, which take memory and no slot
	ReservedMB int64 `json:"reserved_memory_mb"`
	// Batch is set if the worker belongs to the command that submitted that
	// batch, and runs nothing else.
	Batch string `json:"batch,omitempty"`
	// Home is set if it works in the background for the commands and programs of the
	// data directory's owner, and takes only what names this.
	Home string `json:"home,omitempty"`
	// Probing lists the tiers that it has yet to offer or to rule out.
	Probing []capability.Tier `json:"probing,omitempty"`
	// Trouble says why it has withdrawn a tier for now.
	Trouble   string    `json:"trouble,omitempty"`
	StartedAt time.Time `json:"started_at"`
}
