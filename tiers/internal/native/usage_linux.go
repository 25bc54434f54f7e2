package native

import (
	"fmt"
	"math"
	"sync"

	"sbx/tiers"
	"sbx/tiers/internal/proctree"
)

type meter struct {
	mu   sync.Mutex
	tree *proctree.Meter
	seen int64 // the most memory seen in use
	// mapped is the most of one process's resident size that was seen to be files.
	mapped          int64
	named, unlinked gauge // the two kinds of file in scratch space
}

// settle waits for measurements in the background.
func (m *meter) settle() {
	m.named.wait()
	m.unlinked.wait()
}

// Usage implements tiers.Sandbox.
func (b *Sandbox) Usage() (tiers.Usage, error) {
	running, largest := b.commandState()
	m := &b.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	var usage tiers.Usage
	var err error
	if b.group != nil {
		usage, err = b.askCgroup(running, largest)
	} else {
		usage = b.poll(largest)
	}
	usage.Disk, usage.HostFull = b.measureDisk(running), b.config.Scratch.RanFull()
	return usage, err
}

// commandState reports whether processes may be running, and the largest
// resident size that one which has ended ever had.
func (b *Sandbox) commandState() (running bool, largest int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, exit := range b.commands {
		select {
		case <-exit.Done:
			largest = max(largest, exit.MaxRSS)
		default:
		}
	}
	return b.dirty, largest
}

func (b *Sandbox) askCgroup(running bool, largest int64) (tiers.Usage, error) {
	m := &b.meter
	m.seen = max(m.seen, largest)
	if running {
		now, err := b.group.Memory()
		if err != nil {
			return tiers.Usage{}, err
		}
		m.seen = max(m.seen, now)
	}
	stats, err := b.group.Stats()
	if err != nil {
		return tiers.Usage{}, err
	}
	if stats.OOMKills > 0 && !stats.HitLimit {
		return tiers.Usage{}, fmt.Errorf("%w: the host ran out of memory before the job reached its limit", tiers.ErrLost)
	}
	// The kernel's peak counts file cache, and resident sizes count libraries that
	// others paid for. The smaller is the closer to what the job needed.
	limit := b.config.Limits.MaxMemoryMB << 20
	peak := min(m.seen, limit)
	if stats.HitLimit {
		peak = limit
	} else if stats.PeakCharge > 0 {
		peak = min(peak, stats.PeakCharge)
	}
	return tiers.Usage{CPU: stats.CPU, PeakMemory: peak, OutOfMemory: stats.HitLimit, TasksRefused: stats.ForksRefused > 0}, nil
}

func (b *Sandbox) poll(largest int64) tiers.Usage {
	m, root, limits := &b.meter, b.config.Init.Pid(), b.config.Limits
	if m.tree == nil {
		m.tree = proctree.NewMeter(root, false)
	}
	most := math.MaxInt
	if !b.config.CapsTasks { // a fork bomb grows faster than it can be measured
		most = int(limits.MaxPIDs) + 1
	}
	sample := m.tree.Sample(most)
	m.mapped = max(m.mapped, sample.Mapped)
	m.seen = max(m.seen, sample.Memory, largest-m.mapped) // the last finds a peak between polls
	usage := tiers.Usage{CPU: sample.CPU, PeakMemory: m.seen}
	if !b.config.CapsTasks {
		usage.Tasks = sample.Tasks
	}
	return usage
}

// measureDisk gives the last known figure while the job runs, because a job can
// make measuring as slow as it likes, and an exact one afterwards.
func (b *Sandbox) measureDisk(running bool) int64 {
	m, dir, limit := &b.meter, b.config.Scratch, b.config.Limits.MaxDiskMB<<20
	if !running {
		m.settle()
		return dir.Size(limit, false)
	}
	return m.named.read(func() int64 { return dir.Size(limit, true) }) +
		m.unlinked.read(func() int64 { return proctree.Unlinked(b.config.Init.Pid()) })
}
