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

// killGrace is how long an agent gets to end a job, before the host ends both.
const killGrace = 5 * time.Second

// Config is a tier's part of a sandbox.
type Config struct {
	Runtime *Runtime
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
		return nil, errors.Join(err, config.Conn.Close(), config.Runtime.Close())
	}
	go func() { // a process that it left may hold the other end
		<-config.Runtime.Ended()
		_ = config.Conn.Close()
	}()
	if b.told, err = b.client.setUp(ctx, config.Setup); errors.Is(err, tiers.ErrLost) {
		err = config.Runtime.Explain(err)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Sandbox) ownKernel() bool { return b.config.Combine != nil }

func (b *Sandbox) ownDisk() bool { return b.config.Describe != nil }

// Info implements tiers.Sandbox.
func (b *Sandbox) Info() tiers.Info {
	if b.ownDisk() {
		return b.config.Describe(b.config.Runtime.Info(), b.told)
	}
	return b.config.Runtime.Info()
}

// WriteFile implements tiers.Sandbox.
func (b *Sandbox) WriteFile(ctx context.Context, name string, mode fs.FileMode, content io.Reader) error {
	if b.ownDisk() {
		return b.client.writeFile(ctx, name, mode, content)
	}
	return b.config.Runtime.WriteFile(ctx, name, mode, content)
}

// Files implements tiers.Sandbox.
func (b *Sandbox) Files() (fs.FS, error) {
	if !b.ownDisk() {
		return b.config.Runtime.Files()
	} else if b.client.session.IsClosed() && b.explain(errCut) == nil {
		return nil, fmt.Errorf("the files went with the guest: %w", fs.ErrPermission)
	}
	return newFiles(b.client, b.config.Limits.MaxDiskMB<<20), nil
}

// Loopback implements tiers.Sandbox.
func (b *Sandbox) Loopback() tiers.Loopback {
	if b.ownKernel() {
		return loopback{b.client}
	}
	return b.config.Runtime.Loopback()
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
	if errors.Is(err, errSilent) || b.ownKernel() && errors.As(err, new(*fault)) {
		b.force()
	}
	if err != nil { // each command's Wait says whose fault that is
		err = b.config.Runtime.Kill()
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
	_ = b.config.Runtime.Kill() // if that fails, it is dying already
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
	if host, _ := b.config.Runtime.Account.Usage(true, 0); b.ownKernel() && (host.OutOfMemory || host.TasksRefused) {
		return nil
	}
	return b.config.Runtime.Explain(err)
}

// Close implements tiers.Sandbox.
func (b *Sandbox) Close() error {
	b.force()
	return b.config.Runtime.Close()
}
