// Package process is the tier without isolation: a job gets a filtered
// environment, scratch folders and limits, and can do all that the worker's user
// can. It is for trusted code, on any operating system.
package process

import (
	"context"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

type tier struct{ host *host.Host }

// New returns the tier.
func New(h *host.Host) (tiers.Tier, error) { return &tier{host: h}, nil }

// Remedy says what would make the tier work on this machine.
func Remedy() string { return "make sure that the data directory is writable and a shell is on PATH" }

func (*tier) Name() capability.Tier { return capability.TierProcess }

func (*tier) Close() error { return nil }

func (t *tier) Create(_ context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	if spec.Checkpoint != nil {
		return nil, tiers.NoCheckpoints()
	}
	if workdir := spec.Capability.Workdir; workdir != "" {
		return nil, &tiers.Refusal{
			Reason: "the process tier cannot give a job the workdir " + workdir,
			Hint:   "remove workdir and use $SBX_WORKSPACE",
		}
	}
	if len(spec.Capability.Filesystem.Mounts) > 0 {
		return nil, &tiers.Refusal{
			Reason: "the process tier cannot give a host path another name",
			Hint:   "remove filesystem_config.mounts, or use the seccomp tier (see sbx doctor)",
		}
	}
	if spec.Caller == nil && spec.Capability.Filesystem.Mode == capability.ReadWrite {
		return nil, &tiers.Refusal{
			Reason: "the process tier cannot keep a submitted job's writable paths private",
			Hint:   "remove mode read_write and write in $SBX_WORKSPACE, or use the seccomp tier (see sbx doctor)",
		}
	}
	start := ""
	if spec.Caller != nil {
		start = spec.Caller.Dir
		// Makes the writable paths that are missing, as the other tiers do.
		if _, err := t.host.View.Folders(spec.Capability.Filesystem, spec.Caller); err != nil {
			return nil, err
		}
	}
	return create(t.host, spec, start)
}
