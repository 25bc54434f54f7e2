package native

import (
	"math"
	"os"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/steps"
)

const (
	// mostCPUSeconds can still be counted in nanoseconds. A limit that overflows kills at once.
	mostCPUSeconds = 1 << 32
	// mostFiles caps open files. Some programs walk every possible descriptor.
	mostFiles = 1 << 16
	// fileSlack lets one file get far enough past the disk limit for the monitor to see.
	fileSlack = 1 << 20
)

// Bounds are the limits that a command takes on itself before it starts.
type Bounds struct {
	// ClockSlack multiplies the backstop on CPU time, for a kernel that also counts waiting for a core.
	ClockSlack uint64
	// Doors are as in cgroup.Group.
	Doors []*os.File `json:"-"`
	Nice  int
	// HostTasks, unless zero, caps the tasks of the command's user.
	HostTasks int64
	// Limits is nil for a runtime, which is not the job and must not end at its limits.
	Limits *capability.Limits
}

// Apply adds the steps.
func (b Bounds) Apply(s *launch.Script) {
	for _, door := range b.Doors {
		s.Call("join the cgroup", unix.SYS_WRITE, door, "0", 1)
	}
	if b.Nice > 0 {
		s.Try(unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, b.Nice)
	}
	if b.Limits == nil {
		steps.Rlimit(s, unix.RLIMIT_NOFILE, math.MaxUint64)
		return
	}
	steps.Rlimit(s, unix.RLIMIT_NOFILE, mostFiles)
	steps.Rlimit(s, unix.RLIMIT_FSIZE, uint64(b.Limits.MaxDiskMB<<20+fileSlack))
	// Backstops, for a monitor that is late or stopped.
	steps.Rlimit(s, unix.RLIMIT_CPU, min((uint64(b.Limits.MaxCPUSeconds)+2)*max(b.ClockSlack, 1), mostCPUSeconds))
	if b.HostTasks > 0 {
		steps.Rlimit(s, unix.RLIMIT_NPROC, uint64(b.HostTasks))
	}
}

// niceness converts a CPU weight, of which 100 is normal. Each step of niceness
// divides a process's weight by 1.25.
func niceness(shares int64) int {
	return min(19, int(math.Round(math.Log(100/float64(shares))/math.Log(1.25))))
}
