// Package fit works out what a job needs of a worker, and whether a worker has it.
package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

// Needs returns what the job, its set-up and its grader ask of a worker.
func Needs(j *jobs.Job) jobs.Needs {
	needs := jobs.Needs{Tier: j.Capability.Tier, Labels: j.Requires}
	add(&needs, j.Capability)
	if j.Setup != nil {
		add(&needs, j.Setup.Capability)
	}
	if j.Grader != nil {
		add(&needs, j.Grader.Capability)
	}
	for _, list := range []*[]string{&needs.Providers, &needs.Tools, &needs.Paths} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return needs
}

// WithoutTools returns needs without the tools that the toolbox has.
func WithoutTools(b *jobs.Toolbox, n jobs.Needs) jobs.Needs {
	n.Tools = slices.DeleteFunc(slices.Clone(n.Tools), func(name string) bool {
		_, has := jobspec.FindTool(b, name)
		return has
	})
	return n
}

// remoteMemoryMB is what a worker sets aside for a sandbox on another machine.
const remoteMemoryMB = 16

func add(n *jobs.Needs, c *capability.Capability) {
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

// A Lack is a need that an offer does not meet.
type Lack struct {
	What string // such as "the gvisor tier"
	Hint string
}

// Lacks returns the needs that the offer could not meet even on an idle worker.
func Lacks(o jobs.Offer, n jobs.Needs) []Lack {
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
func Meets(o jobs.Offer, n jobs.Needs) bool { return len(Lacks(o, n)) == 0 }

func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
