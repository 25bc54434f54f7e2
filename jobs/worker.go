package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sbx/capability"
	"sbx/internal/decide"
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

// Needs returns what the job, its set-up and its grader ask of a worker.
func (j *Job) Needs() Needs {
	needs := Needs{Tier: j.Capability.Tier, Labels: j.Requires}
	needs.add(j.Capability)
	if j.Setup != nil {
		needs.add(j.Setup.Capability)
	}
	if j.Grader != nil {
		needs.add(j.Grader.Capability)
	}
	for _, list := range []*[]string{&needs.Providers, &needs.Tools, &needs.Paths} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return needs
}

// remoteMemoryMB is what a worker sets aside for a sandbox on another machine.
const remoteMemoryMB = 16

func (n *Needs) add(c *capability.Capability) {
	memoryMB := c.Limits.MaxMemoryMB
	if c.Tier == capability.TierAzure {
		memoryMB = min(memoryMB, remoteMemoryMB)
	}
	n.MemoryMB = max(n.MemoryMB, cmp.Or(c.Limits.ReserveMemoryMB, memoryMB))
	n.Providers, n.Tools = append(n.Providers, c.ModelProviders...), append(n.Tools, c.ToolAllowlist...)
	for _, mount := range c.Filesystem.Mounts {
		n.Paths = append(n.Paths, mount.Host)
	}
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

// A Lack is a need that an offer does not meet.
type Lack struct {
	What string // such as "the gvisor tier"
	Hint string
}

// Lacks returns the needs that the offer could not meet even on an idle worker.
func (o Offer) Lacks(n Needs) []Lack {
	var lacks []Lack
	if !slices.Contains(o.Tiers, n.Tier) {
		hint := "start a worker on a machine where sbx doctor lists it as usable"
		if !slices.Contains(decide.Strongest(), n.Tier) {
			hint = "a worker offers it only with --allow-tier " + string(n.Tier)
		}
		lacks = append(lacks, Lack{fmt.Sprintf("the %s tier", n.Tier), hint})
	}
	if n.MemoryMB > o.MemoryMB {
		lacks = append(lacks, Lack{fmt.Sprint(n.MemoryMB, " MB of memory"),
			"lower resource_limits.max_memory_mb or reserve_memory_mb, or raise a worker's --memory"})
	}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		if have, ok := o.Labels[key]; !ok || n.Labels[key] != "" && have != n.Labels[key] {
			label := strings.TrimSuffix(key+"="+n.Labels[key], "=")
			lacks = append(lacks, Lack{"the label " + label, "a worker gets its labels from --label KEY=VALUE"})
		}
	}
	for _, name := range n.Providers {
		if !slices.Contains(o.Providers, name) {
			lacks = append(lacks, Lack{"the provider " + name, "set its key in a worker's environment, or name it in --providers"})
		}
	}
	for _, name := range n.Tools {
		if !slices.Contains(o.Tools, name) {
			lacks = append(lacks, Lack{"the tool " + name, "name it in a worker's --tools file, or take it out of tool_allowlist"})
		}
	}
	for _, path := range n.Paths {
		if !slices.ContainsFunc(o.Paths, func(dir string) bool { return within(dir, path) }) {
			lacks = append(lacks, Lack{"the host path " + path, "a worker lets jobs mount only what its --allow-path names"})
		}
	}
	return lacks
}

// Meets reports whether an idle worker with this offer could run the job.
func (o Offer) Meets(n Needs) bool { return len(o.Lacks(n)) == 0 }

func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
