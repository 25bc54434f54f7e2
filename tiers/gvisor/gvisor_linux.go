package gvisor

import (
	"errors"

	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/oci"
)

// New returns the tier, on the runsc that the operator's PATH has.
func New(h *host.Host) (tiers.Tier, error) {
	program := h.Find("runsc")
	if program == "" {
		return nil, errors.New("runsc is not on PATH")
	}
	return oci.New(h, oci.Runtime{
		Tier: capability.TierGVisor, Name: "gvisor", Program: program, Beside: []string{"gvisor-bin"}, OwnKernel: true,
		Flags: func(oneID bool) []string {
			// The jail has the cgroup, and the private layer, which the worker must be able to measure.
			flags := []string{"--network=none", "--ignore-cgroups", "--overlay2=none"}
			if oneID {
				flags = append(flags, "--rootless")
			}
			return flags
		},
	})
}

// Remedy says what would make the tier work on this machine.
func Remedy() string {
	return "install gVisor, as with: sudo apt-get install runsc; it also needs all that seccomp does"
}
