// Package portable implements the Sandbox contract with nothing but os/exec and
// polling, for systems other than Linux. It loses track of a process that
// leaves both its parent and its process group.
package portable

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/proctree"
	"sbx/internal/tiers/internal/scratch"
)

// outputGrace is how long Wait lets a background child hold the streams.
const outputGrace = 250 * time.Millisecond

type sandbox struct {
	scratch *scratch.Dir
	info    tiers.Info
	dir     string
	limits  capability.Limits

	mu       sync.Mutex
	commands []*command
	peak     int64
}

type command struct {
	cmd    *exec.Cmd
	meter  *proctree.Meter
	exited chan struct{}
	killed bool
}

// New makes a sandbox whose commands start in a host folder, or in the
// workspace if start is empty.
func New(h *host.Host, spec tiers.Spec, start string) (tiers.Sandbox, error) {
	limits := spec.Capability.Limits
	if limits.MaxCPUs > 0 {
		return nil, &tiers.Refusal{Reason: "the process tier cannot enforce max_cpus on this system", Hint: "remove it, or run on Linux"}
	}
	dir, err := h.NewSharedScratch(spec.Handover)
	if err != nil {
		return nil, err
	}
	b := &sandbox{scratch: dir, dir: start, limits: limits, info: dir.HostInfo(h.View.Path)}
	b.info.Enforcement = []string{"monitor"}
	if start == "" {
		b.dir = b.info.Workspace
	}
	return b, nil
}

func (b *sandbox) Info() tiers.Info { return b.info }

func (b *sandbox) WriteFile(_ context.Context, name string, mode fs.FileMode, content io.Reader) error {
	return b.scratch.WriteFile(name, mode, content)
}

func (b *sandbox) Files() (fs.FS, error) { return b.scratch.Files() }

func (b *sandbox) Scratch() *scratch.Dir { return b.scratch }

func (*sandbox) Loopback() tiers.Loopback { return HostLoopback{} }

// Save implements tiers.Saver.
func (*sandbox) Save(context.Context, io.Writer) error { return tiers.NoCheckpoints() }

func (b *sandbox) Start(_ context.Context, spec tiers.Command) (tiers.Process, error) {
	if len(spec.Args) == 0 {
		return nil, tiers.ErrEmptyCommand
	}
	cmd := &exec.Cmd{
		Args: spec.Args, Env: append([]string{}, spec.Env...), Dir: b.dir, Stdout: spec.Stdout, Stderr: spec.Stderr,
		WaitDelay: outputGrace, SysProcAttr: ownGroup(),
	}
	var err error
	if cmd.Path, err = b.lookPath(spec); err == nil {
		err = start(cmd, spec.Stdin)
	}
	if err != nil {
		return nil, &tiers.StartError{Program: spec.Args[0], Err: err}
	}
	c := &command{cmd: cmd, meter: proctree.NewMeter(cmd.Process.Pid, true), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome is in ProcessState
		close(c.exited)
	}()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.commands = append(b.commands, c)
	return c, nil
}

// start copies stdin itself, because exec.Cmd would wait for a read that blocks.
func start(cmd *exec.Cmd, stdin io.Reader) error {
	if stdin != nil {
		pipe, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(pipe, stdin)
			_ = pipe.Close()
		}()
	}
	return cmd.Start()
}

func (b *sandbox) lookPath(spec tiers.Command) (string, error) {
	name := spec.Args[0]
	if filepath.IsAbs(name) {
		return exec.LookPath(name)
	}
	if filepath.Base(name) != name {
		return exec.LookPath(filepath.Join(b.dir, name))
	}
	for _, variable := range spec.Env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok {
			for _, dir := range filepath.SplitList(dirs) {
				if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
					return path, nil
				}
			}
		}
	}
	return "", exec.ErrNotFound
}

func (b *sandbox) Usage() (tiers.Usage, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	usage := tiers.Usage{Disk: b.scratch.Size(b.limits.MaxDiskMB<<20, slices.ContainsFunc(b.commands, func(c *command) bool { return !c.killed }))}
	var memory int64
	for _, c := range b.commands {
		if c.ended() {
			usage.CPU += max(c.meter.CPU(), c.cmd.ProcessState.UserTime()+c.cmd.ProcessState.SystemTime())
			continue
		}
		sample := c.meter.Sample(math.MaxInt)
		usage.CPU, usage.Tasks, memory = usage.CPU+sample.CPU, usage.Tasks+sample.Tasks, memory+sample.Memory
	}
	b.peak = max(b.peak, memory)
	usage.Memory, usage.PeakMemory, usage.HostFull = memory, b.peak, b.scratch.RanFull()
	return usage, nil
}

func (b *sandbox) Kill() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.commands {
		if !c.killed {
			c.kill()
		}
	}
	return nil
}

func (b *sandbox) Close() error { return errors.Join(b.Kill(), b.scratch.Remove()) }

func (c *command) kill() {
	var tree []int
	if !c.ended() {
		tree = proctree.Descendants(c.cmd.Process.Pid)
	}
	_ = c.cmd.Process.Kill()
	killRest(c.cmd.Process.Pid, tree)
	<-c.exited
	c.killed = true
}

func (c *command) ended() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *command) Exited() <-chan struct{} { return c.exited }

func (c *command) Wait() (tiers.Exit, error) {
	<-c.exited
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() { // never on Windows
		return tiers.Signaled(status.Signal()), nil
	}
	return tiers.Exit{Code: c.cmd.ProcessState.ExitCode()}, nil
}
