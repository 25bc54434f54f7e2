package gvisor

import (
	"bytes"
	"errors"
	"os/exec"
	"sync"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/oci"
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
		// Linux guards a mount point only from those who have the mount. The gofer does,
		// and a kernel that reaches files directly does not. An old runsc has no other way.
		CoveredFlags: sync.OnceValue(func() []string {
			if known, err := exec.Command(program, "flags").CombinedOutput(); err == nil && !bytes.Contains(known, []byte("-directfs")) {
				return nil
			}
			return []string{"--directfs=false"}
		}),
	})
}

// Remedy says what would make the tier work on this machine.
func Remedy() string {
	return "install gVisor, as with: sudo apt-get install runsc; it also needs all that seccomp does"
}
