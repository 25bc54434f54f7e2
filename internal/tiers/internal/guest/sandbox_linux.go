package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
)

const (
	// killGrace is how long an agent gets to end a job, before the host ends both.
	killGrace = 5 * time.Second
	// Asking an agent costs CPU time that counts as the job's. So it is asked when
	// the job has used askCPU since, and otherwise only every askInterval. One that
	// is slow to answer gets askRest times as long before the next question.
	askCPU      = 25 * time.Millisecond
	askInterval = 2 * time.Second
	askRest     = 9
)

// Config is a tier's part of a sandbox.
type Config struct {
	*Runtime
	// Conn leads to the agent, which gets Setup as JSON.
	Conn  net.Conn
	Setup any
	// Limits are the job's.
	Limits capability.Limits
	// Combine is set if the job has a kernel of its own. The agent then serves its
	// loopback and is asked for its usage, which this adds to the host's measurements.
	Combine func(host, guest tiers.Usage) tiers.Usage
	// Describe is set if the job has a disk of its own. The agent then serves its
	// files, and this makes an Info of what the agent says.
	Describe func(host, guest tiers.Info) tiers.Info
	// Restored is the size of the checkpoint on that disk, by which an archive may pass the limit.
	Restored int64
}

// Sandbox implements tiers.Sandbox.
type Sandbox struct {
	config Config
	client *client
	told   tiers.Info

	used    atomic.Bool // by a command
	killing sync.Mutex

	mu       sync.Mutex
	killed   chan struct{} // closed by the next Kill; nil if no command has started since the last
	forced   bool          // the host has ended the guest
	inside   tiers.Usage   // the agent's last word
	freshest time.Time     // when that was asked for
	asking   bool
	asked    time.Time
	rest     time.Duration
	askedAt  time.Duration // of CPU time
	settled  bool          // the agent has been asked since the last Kill
}

// Open sets up the agent's sandbox. It takes over the runtime and the connection,
// also when it fails.
func Open(ctx context.Context, config Config) (*Sandbox, error) {
	b := &Sandbox{config: config, settled: true}
	var err error
	if b.client, err = connect(config.Conn); err != nil {
		return nil, errors.Join(err, config.Conn.Close(), config.Close())
	}
	go func() { // a process that it left may hold the other end
		<-config.Ended()
		_ = config.Conn.Close()
	}()
	if b.told, err = b.client.setUp(ctx, config.Setup); errors.Is(err, tiers.ErrLost) {
		err = config.Explain(err)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Info implements tiers.Sandbox.
func (b *Sandbox) Info() tiers.Info {
	if b.config.Describe != nil {
		return b.config.Describe(b.config.Info(), b.told)
	}
	return b.config.Info()
}

// WriteFile implements tiers.Sandbox.
func (b *Sandbox) WriteFile(ctx context.Context, name string, mode fs.FileMode, content io.Reader) error {
	if b.config.Describe != nil {
		return b.client.writeFile(ctx, name, mode, content)
	}
	return b.config.WriteFile(ctx, name, mode, content)
}

// Files implements tiers.Sandbox.
func (b *Sandbox) Files() (fs.FS, error) {
	if b.config.Describe == nil {
		return b.config.Files()
	} else if b.client.session.IsClosed() && b.explain(errCut) == nil {
		return nil, fmt.Errorf("the files went with the guest: %w", fs.ErrPermission)
	}
	return newFiles(b.client, b.config.Limits.MaxDiskMB<<20), nil
}

// Loopback implements tiers.Sandbox.
func (b *Sandbox) Loopback() tiers.Loopback {
	if b.config.Combine != nil {
		return loopback{b.client}
	}
	return b.config.Loopback()
}

// begin notes that a command starts.
func (b *Sandbox) begin() (killed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.settled = false; b.killed == nil {
		b.killed = make(chan struct{})
	}
	return b.killed
}

// Kill implements tiers.Sandbox.
func (b *Sandbox) Kill() error {
	b.killing.Lock()
	defer b.killing.Unlock()
	b.mu.Lock()
	killed := b.killed
	b.mu.Unlock()
	if killed == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), killGrace, errSilent)
	defer cancel()
	_, err := b.client.call(ctx, request{Op: opKill})
	// In a kernel of its own, only the job can have broken what the agent kills with.
	if errors.Is(err, errSilent) || b.config.Combine != nil && errors.As(err, new(*fault)) {
		b.force()
	}
	if err != nil { // each command's Wait says whose fault that is
		err = b.config.Kill()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	close(killed)
	b.killed = nil
	return err
}

// force ends a guest whose agent does not do as it is told.
func (b *Sandbox) force() {
	b.mu.Lock()
	b.forced = true
	b.mu.Unlock()
	_ = b.config.Kill() // if that fails, it is dying already
	_ = b.client.session.Close()
}

// explain returns nil if an error only says that the guest ended because of its
// job. Otherwise it adds what is known.
func (b *Sandbox) explain(err error) error {
	if !errors.Is(err, errCut) {
		return err
	}
	b.mu.Lock()
	forced := b.forced
	b.mu.Unlock()
	if forced {
		return nil
	}
	if host, _ := b.config.Account.Usage(true, 0); b.config.Combine != nil && (host.OutOfMemory || host.TasksRefused) {
		return nil
	}
	return b.config.Explain(err)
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

// Usage implements tiers.Sandbox.
func (b *Sandbox) Usage() (tiers.Usage, error) {
	b.mu.Lock()
	running, largest := b.killed != nil, b.inside.PeakMemory
	b.mu.Unlock()
	host, err := b.config.Account.Usage(running, largest)
	if err != nil || b.config.Combine == nil {
		return host, err
	}

	b.mu.Lock()
	since := time.Since(b.asked)
	due := !b.asking && (host.CPU-b.askedAt >= askCPU && since >= b.rest || since >= askInterval)
	last := !running && !b.settled
	b.asking, b.settled = b.asking || running && due, !running
	b.mu.Unlock()
	if last {
		b.ask(host.CPU)
	} else if running && due { // a slow answer must not hold up the host's own checks
		go b.ask(host.CPU)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	usage := b.config.Combine(host, b.inside)
	if host.TasksRefused { // the runtime is at its backstop, which only a job far over its cap gets it to
		usage.Tasks = max(usage.Tasks, b.config.Limits.MaxPIDs+1)
	}
	return usage, nil
}

func (b *Sandbox) ask(cpu time.Duration) {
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

// Close implements tiers.Sandbox.
func (b *Sandbox) Close() error {
	b.force()
	return b.config.Close()
}
