package native

import (
	"fmt"
	"sync"
	"time"

	"sbx/tiers"
	"sbx/tiers/internal/proctree"
)

// diskDuty keeps the walks of a large scratch space to a tenth of a core.
const diskDuty = 10

type meter struct {
	mu       sync.Mutex
	tree     *proctree.Meter
	seen     int64 // the most memory seen in use
	disk     int64
	nextDisk time.Time
}

// Usage implements tiers.Sandbox.
func (b *Sandbox) Usage() (tiers.Usage, error) {
	running, largest := b.commandState()
	m := &b.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen = max(m.seen, largest)

	var usage tiers.Usage
	var err error
	if b.group != nil {
		usage, err = b.askCgroup(running)
	} else {
		usage = b.poll()
	}
	usage.Disk = b.measureDisk(running)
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

func (b *Sandbox) askCgroup(running bool) (tiers.Usage, error) {
	m := &b.meter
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

func (b *Sandbox) poll() tiers.Usage {
	m := &b.meter
	if m.tree == nil {
		m.tree = proctree.NewMeter(b.config.Init.Pid(), false)
	}
	sample := m.tree.Sample()
	m.seen = max(m.seen, sample.Memory)
	usage := tiers.Usage{CPU: sample.CPU, PeakMemory: m.seen}
	switch {
	case !b.config.CapsTasks:
		usage.Tasks = sample.Tasks
	case b.config.TasksRefused != nil:
		usage.TasksRefused = b.config.TasksRefused()
	}
	return usage
}

func (b *Sandbox) measureDisk(running bool) int64 {
	m, start := &b.meter, time.Now()
	if running && start.Before(m.nextDisk) {
		return m.disk
	}
	m.disk = b.config.Scratch.Size(b.config.Limits.MaxDiskMB << 20)
	if running {
		m.disk += proctree.Unlinked(proctree.Descendants(b.config.Init.Pid()))
	}
	m.nextDisk = start.Add(diskDuty * time.Since(start))
	return m.disk
}
