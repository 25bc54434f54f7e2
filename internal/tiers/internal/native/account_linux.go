package native

import (
	"fmt"
	"math"
	"sync"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/cgroup"
	"sbx/internal/tiers/internal/proctree"
)

const (
	// taskSlack leaves room for all else that the user starts while a job runs.
	taskSlack = 2048
	// humility is the niceness at which a fork bomb does not starve the monitor that must stop it.
	humility = 10
	// runtimeTasks is more processes than a runtime has before its job starts.
	runtimeTasks = 16
)

// An Account limits and measures the processes beneath a sandbox's init, and
// its scratch space.
type Account struct {
	config Config
	group  *cgroup.Group // nil without cgroups

	mu       sync.Mutex
	limits   capability.Limits
	throttle *throttle // nil unless the CPU rate is capped by polling
	tree     *proctree.Meter
	base     tiers.Usage // what is not the job's
	allowed  int64       // the job's own limit on memory
	seen     int64       // the most memory seen in use
	// mapped is the most of one process's resident size that was seen to be files.
	mapped int64
	// The two kinds of file in scratch space, and files in memory.
	named, unlinked, memfds gauge
}

func newAccount(config Config) (a *Account, err error) {
	a = &Account{config: config, allowed: config.Limits.MaxMemoryMB << 20, tree: proctree.NewMeter(config.Init.Pid(), false)}
	if cgroups := config.Host.Cgroups; cgroups != nil {
		if a.group, err = cgroups.New(config.Limits); err != nil {
			return nil, err
		}
	}
	a.hold(config.Limits)
	return a, nil
}

func (a *Account) hold(limits capability.Limits) {
	if a.limits = limits; limits.MaxCPUs > 0 && !a.config.Host.SchedulesCPU() && a.throttle == nil {
		a.throttle = startThrottle(a.config.Init.Pid(), limits.MaxCPUs)
	}
}

// Enforcement names what enforces the limits.
func (a *Account) Enforcement() (names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.group != nil {
		names = append(names, "cgroups")
	}
	if a.group == nil || a.throttle != nil {
		names = append(names, "monitor")
	}
	return names
}

// Bounds returns those that put a command under the account.
func (a *Account) Bounds() Bounds {
	limits := a.config.Limits
	bounds := Bounds{Limits: &limits}
	if a.group != nil {
		bounds.Doors = a.group.Doors
	} else if !a.config.CapsTasks {
		bounds.Nice, bounds.HostTasks = humility, proctree.HostTasks()+limits.MaxPIDs+taskSlack
	}
	if !a.config.Host.SchedulesCPU() {
		bounds.Nice += niceness(limits.CPUShares)
	}
	return bounds
}

// Rebase leaves out of all later figures what a runtime has used to start. It
// returns the bytes of memory among that.
func (a *Account) Rebase() (int64, error) {
	usage, err := a.measure(true, 0)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.base = usage
	return usage.PeakMemory, err
}

// RebaseCPU is Rebase for the CPU time alone.
func (a *Account) RebaseCPU() error {
	usage, err := a.measure(true, 0)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.base.CPU += usage.CPU
	return err
}

// Tighten replaces the limits that a runtime has started under. jobMB is the job's part of the memory.
func (a *Account) Tighten(limits capability.Limits, jobMB int64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.allowed = jobMB << 20
	if a.hold(limits); a.group == nil {
		return nil
	}
	return a.group.Limit(limits)
}

// Usage implements the method of tiers.Sandbox, given what Runner.State returns.
func (a *Account) Usage(running bool, largest int64) (tiers.Usage, error) {
	usage, err := a.measure(running, largest)
	a.mu.Lock()
	defer a.mu.Unlock()
	usage.Disk, usage.HostFull = a.measureDisk(running), a.config.Scratch.RanFull()
	return usage, err
}

func (a *Account) measure(running bool, largest int64) (usage tiers.Usage, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if largest += a.base.PeakMemory; a.group != nil {
		usage, err = a.askCgroup(running, largest)
	} else {
		usage = a.poll(largest)
	}
	usage.CPU, usage.PeakMemory = max(usage.CPU-a.base.CPU, 0), max(usage.PeakMemory-a.base.PeakMemory, 0)
	usage.Tasks, usage.Memory = max(usage.Tasks-a.base.Tasks, 0), max(usage.Memory-a.base.PeakMemory, 0)
	return usage, err
}

func (a *Account) askCgroup(running bool, largest int64) (tiers.Usage, error) {
	// A resident size counts mapped files, so it alone must not put a job over its limit.
	a.seen = max(a.seen, min(largest, a.base.PeakMemory+a.allowed))
	var now int64
	if running || a.config.OwnKernel {
		var err error
		if now, err = a.group.Memory(); err != nil {
			return tiers.Usage{}, err
		}
		a.seen = max(a.seen, now)
	}
	stats, err := a.group.Stats()
	if err != nil {
		return tiers.Usage{}, err
	}
	if stats.OOMKills > 0 && !stats.HitLimit {
		return tiers.Usage{}, fmt.Errorf("%w: the host ran out of memory before the job reached its limit", tiers.ErrLost)
	}
	// The kernel's peak counts file cache, and resident sizes count libraries that
	// others paid for. The smaller is the closer to what the job needed.
	limit := a.limits.MaxMemoryMB << 20
	peak := min(a.seen, limit)
	if stats.HitLimit {
		peak = limit
	} else if stats.PeakCharge > 0 {
		peak = min(peak, stats.PeakCharge)
	}
	return tiers.Usage{
		CPU: stats.CPU, PeakMemory: peak, Memory: now, MemoryKills: stats.OOMKills,
		OutOfMemory: stats.HitLimit, TasksRefused: stats.ForksRefused > 0,
	}, nil
}

func (a *Account) poll(largest int64) tiers.Usage {
	most := math.MaxInt
	if !a.config.CapsTasks { // a fork bomb grows faster than it can be measured
		most = max(int(a.base.Tasks+a.limits.MaxPIDs)+1, runtimeTasks)
	}
	sample := a.tree.Sample(most)
	if a.config.OwnKernel { // which keeps the job's memory in a file, and maps only what is in use
		sample.Memory = max(sample.Memory, a.memfds.read(func() int64 {
			_, bytes := proctree.Unlinked(a.config.Init.Pid())
			return bytes
		}))
	}
	a.mapped = max(a.mapped, sample.Mapped)
	a.seen = max(a.seen, sample.Memory, largest-a.mapped) // the last finds a peak between polls
	usage := tiers.Usage{CPU: sample.CPU, PeakMemory: a.seen, Memory: sample.Memory}
	if !a.config.CapsTasks {
		usage.Tasks = sample.Tasks
	}
	return usage
}

// measureDisk gives the last known figure while the job runs, because a job can
// make measuring as slow as it likes, and an exact one afterwards.
func (a *Account) measureDisk(running bool) int64 {
	dir, limit := a.config.Scratch, a.limits.MaxDiskMB<<20
	if !running {
		a.settle()
		return dir.Size(limit, false)
	}
	return a.named.read(func() int64 { return dir.Size(limit, true) }) + a.unlinked.read(func() int64 {
		bytes, _ := proctree.Unlinked(a.config.Init.Pid())
		return bytes
	})
}

// Disk implements the method of tiers.Lasting. It waits without the mutex, so that Usage does not.
func (a *Account) Disk() int64 {
	a.settle()
	a.mu.Lock()
	a.named.hasten()
	a.unlinked.hasten()
	a.measureDisk(true)
	a.mu.Unlock()
	a.settle()
	return a.named.last() + a.unlinked.last()
}

// settle waits for measurements in the background.
func (a *Account) settle() {
	a.named.wait()
	a.unlinked.wait()
	a.memfds.wait()
}

// close removes the group, whose processes must be gone.
func (a *Account) close() error {
	a.throttle.stop()
	if a.settle(); a.group == nil {
		return nil
	}
	return a.group.Remove()
}
