// Package firecracker is the tier in which each job has a virtual machine of its own.
//
// A machine starts from a snapshot of one that has booted and has no disks yet. It
// then gets a read-only disk with the job's root, an empty one for all that the job
// writes, and one with copies of any host folders and checkpoint. Its agent runs the
// seccomp tier on those, so a job finds what it would find there. The machine has no
// network device: the agent is reached over vsock.
package firecracker

import (
	"time"

	"sbx/internal/tiers"
)

// DefaultBootTimeout is far more than a working KVM needs.
const DefaultBootTimeout = 30 * time.Second

// Options say what to prepare a worker from.
type Options struct {
	// Kernel is the path of a kernel. Empty means the distribution's.
	Kernel string
	// Modules is the folder of its modules. Empty means to look for it.
	Modules string
	// Image, unless nil, takes the place of the host's system folders.
	Image *tiers.Image
	// Step is told what is being done.
	Step func(string)
}
