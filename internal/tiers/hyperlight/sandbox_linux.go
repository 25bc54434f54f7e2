package hyperlight

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"path"
	"slices"
	"sync"
	"syscall"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/native"
)

// A sandbox is a jail whose commands are snippets. They run one at a time in one
// machine, which is started again after one has crashed or been killed.
type sandbox struct {
	*native.Sandbox
	tier *tier
	job  *capability.Capability
	// turn is held by whoever talks to the bridge.
	turn chan struct{}
	kept *keepsake // guarded by turn

	mu      sync.Mutex
	bridge  *bridge
	running *run
	// What the jail has used that is not the job's. While chores run, its figures are those of before.
	overheadCPU    time.Duration
	overheadMemory int64
	before         *tiers.Usage
	peak, kills    int64
}

func (b *sandbox) takeTurn(ctx context.Context) (done func(), _ error) {
	select {
	case b.turn <- struct{}{}:
		return func() { <-b.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// live returns the bridge, or nil if it has ended.
func (b *sandbox) live() *bridge {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bridge == nil || b.bridge.ended() {
		return nil
	}
	return b.bridge
}

// ready returns a bridge whose machine is up. The caller has the turn.
func (b *sandbox) ready(ctx context.Context) (p *bridge, _ error) {
	if p = b.live(); p != nil {
		return p, nil
	}
	err := b.chore(true, func() (err error) {
		if p, err = b.boot(ctx); err == nil {
			var old *bridge
			b.mu.Lock()
			b.bridge, old = p, b.bridge
			if b.mu.Unlock(); old != nil {
				err = old.end()
			}
		}
		return err
	})
	return p, err
}

// Warm implements tiers.Warmer.
func (b *sandbox) Warm(ctx context.Context) error {
	if b.live() != nil {
		return nil
	}
	done, err := b.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	_, err = b.ready(ctx)
	return err
}

// chore keeps what work takes out of the job's figures. fresh says that the job has no memory before it.
func (b *sandbox) chore(fresh bool, work func() error) error {
	before, err := b.Sandbox.Usage()
	if err != nil {
		return err
	}
	b.mu.Lock()
	b.before = &before
	b.mu.Unlock()
	err = work()
	after, _ := b.Sandbox.Usage() // the next look reports any fault
	b.mu.Lock()
	defer b.mu.Unlock()
	b.before, b.overheadCPU = nil, b.overheadCPU+max(after.CPU-before.CPU, 0)
	if b.overheadMemory += after.Memory - before.Memory; fresh {
		b.overheadMemory = after.Memory
	}
	return err
}

// Usage gives the jail's figures less the bridge's own. The size of the machine is
// what bounds memory, so the figure for that is only a measure.
func (b *sandbox) Usage() (tiers.Usage, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	usage, err := b.Sandbox.Usage()
	if b.before != nil {
		usage.CPU, usage.Memory = b.before.CPU, b.before.Memory
	}
	usage.CPU = max(usage.CPU-b.overheadCPU, 0)
	usage.Memory = min(max(usage.Memory-b.overheadMemory, 0), b.job.Limits.MaxMemoryMB<<20)
	b.peak = max(b.peak, usage.Memory)
	usage.PeakMemory, usage.MemoryKills = b.peak, usage.MemoryKills+b.kills
	usage.OutOfMemory, usage.Tasks, usage.TasksRefused = usage.OutOfMemory || b.kills > 0, 0, false
	return usage, err
}

func (b *sandbox) ranOutOfMemory() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.peak, b.kills = b.job.Limits.MaxMemoryMB<<20, b.kills+1
}

func (b *sandbox) Start(ctx context.Context, cmd tiers.Command) (tiers.Process, error) {
	return b.Exec(ctx, tiers.Exec{Command: cmd})
}

// Exec waits for the snippet before it to end.
func (b *sandbox) Exec(ctx context.Context, e tiers.Exec) (tiers.Tree, error) {
	switch {
	case e.Snippet == nil:
		return nil, &tiers.Refusal{Reason: "the hyperlight tier runs only snippets", Hint: "give code and its language in place of a command"}
	case e.Snippet.Language != b.tier.Guest:
		return nil, &tiers.StartError{Program: e.Snippet.Language, Err: fs.ErrNotExist}
	case e.Terminal != nil || !slices.Contains([]string{".", "/workspace", "/output"}, path.Clean(e.Dir)) || e.User != "" && e.User != "nobody":
		return nil, &tiers.Refusal{Reason: "a snippet on the hyperlight tier has no terminal, no other user and no other working folder", Hint: "leave that out, or use another tier"}
	}
	done, err := b.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	r := &run{sandbox: b, exited: make(chan struct{}), killed: make(chan struct{})}
	if r.bridge, err = b.ready(ctx); err == nil {
		r.before, err = r.bridge.Measure()
	}
	if err != nil {
		done()
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = r
	go r.attend(e.Command)
	go func() {
		defer done()
		select {
		case <-r.exited:
		case <-r.bridge.Exited(): // though its output may still wait for a reader
		}
	}()
	return r, nil
}

func (b *sandbox) Kill() error {
	_, _ = b.Usage() // for the peak, while there is a machine
	b.mu.Lock()
	r := b.running
	b.mu.Unlock()
	if r != nil {
		r.interrupt()
	}
	return b.Sandbox.Kill()
}

func (b *sandbox) Close() error {
	_ = b.Kill() // closing the jail says what is left
	err := b.Sandbox.Close()
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	b.kept.drop()
	return err
}

func (*sandbox) Dial(_ context.Context, port uint16) (net.Conn, error) {
	return nil, fmt.Errorf("a snippet on the hyperlight tier cannot listen on port %d: %w", port, syscall.ECONNREFUSED)
}
