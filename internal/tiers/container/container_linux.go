package container

import (
	"fmt"
	"path/filepath"
	"strings"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/oci"
)

// noKeyring lifts a bound on sandboxes: all of them count against one user's quota
// of keys, which is 200 by default. A job's filter refuses every call on keys.
const noKeyring = "--no-new-keyring"

// New returns the tier on a runtime, given by its path or its name on the operator's PATH.
func New(h *host.Host, runtime string) (tiers.Tier, error) {
	program := h.Find(runtime)
	if program == "" {
		return nil, fmt.Errorf("there is no program %s", runtime)
	}
	r := oci.Runtime{Tier: capability.TierContainer, Name: filepath.Base(program), Program: program}
	var flags []string // the jail has the cgroup
	switch {
	case strings.Contains(r.Name, "kata"):
		r.OwnKernel, r.Devices = true, []string{"/dev/kvm", "/dev/vhost-vsock"}
		r.Folders = []string{"/opt/kata", "/etc/kata-containers"}
	case strings.Contains(r.Name, "crun"):
		flags, r.RunFlags = []string{"--cgroup-manager=disabled"}, []string{noKeyring}
	case strings.Contains(r.Name, "runc"):
		flags, r.RunFlags = []string{"--rootless=true"}, []string{noKeyring}
	}
	r.Flags = func(bool) []string { return flags }
	return oci.New(h, r)
}

// Remedy says what would make the tier work on this machine.
func Remedy() string {
	return "install an OCI runtime, as with: sudo apt-get install crun; it also needs all that seccomp does"
}
