package guest

import (
	"context"
	"time"

	"sbx/internal/tiers"
)

// Asking an agent costs CPU time that counts as the job's. So it is asked when
// the job has used askCPU since, and otherwise only every askInterval. One that
// is slow to answer gets askRest times as long before the next question.
const (
	askCPU      = 25 * time.Millisecond
	askInterval = 2 * time.Second
	askRest     = 9
)

// Usage implements tiers.Sandbox.
func (b *Sandbox) Usage() (tiers.Usage, error) {
	b.mu.Lock()
	running, largest := b.killed != nil, b.inside.PeakMemory
	b.mu.Unlock()
	host, err := b.config.Runtime.Account.Usage(running, largest)
	if err != nil || !b.ownKernel() {
		return host, err
	}

	b.mu.Lock()
	since := time.Since(b.asked)
	due := !b.asking && (host.CPU-b.askedAt >= askCPU && since >= b.rest || since >= askInterval)
	last := !running && !b.settled
	b.asking, b.settled = b.asking || running && due, !running
	b.mu.Unlock()
	if last {
		b.askUsage(host.CPU)
	} else if running && due { // a slow answer must not hold up the host's own checks
		go b.askUsage(host.CPU)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	usage := b.config.Combine(host, b.inside)
	if host.TasksRefused { // the runtime is at its backstop, which only a job far over its cap gets it to
		usage.Tasks = max(usage.Tasks, b.config.Limits.MaxPIDs+1)
	}
	return usage, nil
}

func (b *Sandbox) askUsage(cpu time.Duration) {
	start := time.Now()
	answer, err := b.client.call(context.Background(), request{Op: opUsage})
	b.note(answer.Usage)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.asking, b.asked, b.askedAt, b.rest = false, time.Now(), cpu, askRest*time.Since(start)
	if err == nil && !start.Before(b.freshest) { // of an error, the command's Wait will tell
		b.inside.Disk, b.inside.Tasks, b.inside.Memory, b.freshest = answer.Usage.Disk, answer.Usage.Tasks, answer.Usage.Memory, start
	}
}

// note keeps what the agent says of the job's usage.
func (b *Sandbox) note(usage tiers.Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inside.PeakMemory = max(b.inside.PeakMemory, usage.PeakMemory)
	b.inside.MemoryKills = max(b.inside.MemoryKills, usage.MemoryKills)
	b.inside.OutOfMemory = b.inside.OutOfMemory || usage.OutOfMemory
	b.inside.TasksRefused = b.inside.TasksRefused || usage.TasksRefused
}

// Disk implements tiers.Lasting.
func (b *Sandbox) Disk() (int64, error) {
	if !b.ownDisk() {
		return b.config.Runtime.Disk()
	}
	start := time.Now()
	answer, err := b.client.call(context.Background(), request{Op: opDisk})
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && !start.Before(b.freshest) {
		b.inside.Disk, b.freshest = answer.Usage.Disk, start
	}
	return answer.Usage.Disk, err
}
