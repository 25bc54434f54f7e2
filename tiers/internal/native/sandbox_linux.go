// Package native implements the Sandbox contract for tiers whose processes run
// on the host's kernel. A tier supplies a stub that holds the sandbox and the
// steps that confine each command; limits, streams and files are done here.
package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/cgroup"
	"sbx/tiers/internal/launch"
	"sbx/tiers/internal/scratch"
)

// Config is a tier's part of a sandbox.
type Config struct {
	Host    *host.Host
	Limits  capability.Limits
	Info    tiers.Info // New adds what enforces limits to its Enforcement
	Dir     string     // where commands start
	Scratch *scratch.Dir
	// Init is PID 1 of the sandbox, or a subreaper. It stays outside the limits,
	// so no job can starve it.
	Init *launch.Stub
	// Confine takes a command's privileges away, by adding to its script. It may
	// run that script and return another. It may be nil.
	Confine func(command *launch.Stub, s *launch.Script) (*launch.Script, error)
	// Loopback is as in tiers.Sandbox.
	Loopback tiers.Loopback
	// CapsTasks says that the tier refuses forks at the cap where no cgroup does.
	CapsTasks bool
	// Release runs last in Close. It may be nil.
	Release func()
}

// Sandbox implements tiers.Sandbox.
type Sandbox struct {
	config   Config
	group    *cgroup.Group // nil without cgroups
	meter    meter
	throttle *throttle // nil unless the CPU rate is capped by polling

	mu       sync.Mutex
	commands []*launch.Exit
	dirty    bool // a command has started since the last Kill
}

// New takes over the config's scratch space and init, also when it fails.
func New(config Config) (tiers.Sandbox, error) {
	b := &Sandbox{config: config}
	cgroups := config.Host.Cgroups
	var limiters []string
	if cgroups != nil {
		var err error
		if b.group, err = cgroups.New(config.Limits); err != nil {
			return nil, errors.Join(err, b.Close())
		}
		limiters = append(limiters, "cgroups")
	}
	if config.Limits.MaxCPUs > 0 && !b.kernelSchedules() {
		b.throttle = startThrottle(config.Init.Pid(), config.Limits.MaxCPUs)
	}
	if cgroups == nil || b.throttle != nil {
		limiters = append(limiters, "monitor")
	}
	b.config.Info.Enforcement = slices.Concat(config.Info.Enforcement, limiters)
	return b, nil
}

func (b *Sandbox) kernelSchedules() bool { return b.group != nil && b.config.Host.Cgroups.HasCPU() }

// Info implements tiers.Sandbox.
func (b *Sandbox) Info() tiers.Info { return b.config.Info }

// WriteFile implements tiers.Sandbox.
func (b *Sandbox) WriteFile(_ context.Context, name string, mode fs.FileMode, content io.Reader) error {
	return b.config.Scratch.WriteFile(name, mode, content)
}

// Files implements tiers.Sandbox.
func (b *Sandbox) Files() (fs.FS, error) { return b.config.Scratch.Files() }

// Loopback implements tiers.Sandbox.
func (b *Sandbox) Loopback() tiers.Loopback { return b.config.Loopback }

// Kill implements tiers.Sandbox.
func (b *Sandbox) Kill() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.dirty {
		return nil
	}
	if err := b.config.Init.KillAll(); err != nil {
		return fmt.Errorf("%w: %w", tiers.ErrLost, err)
	}
	b.dirty = false
	return nil
}

// Close implements tiers.Sandbox.
func (b *Sandbox) Close() error {
	b.throttle.stop()
	if b.Kill() != nil {
		// Init is dying, and its processes with it.
		<-b.config.Init.Exit().Done
	}
	b.meter.settle()
	b.config.Init.Close()
	var err error
	if b.group != nil {
		err = b.group.Remove()
	}
	err = errors.Join(err, b.config.Scratch.Remove())
	if b.config.Release != nil {
		b.config.Release()
	}
	return err
}

// Sacrifice adds the steps that make a stub and its descendants the first to go
// when the host runs out of memory, before the worker.
func Sacrifice(s *launch.Script, proc string) {
	fd := s.Try(unix.SYS_OPENAT, unix.AT_FDCWD, proc+"/self/oom_score_adj", unix.O_WRONLY|unix.O_CLOEXEC)
	s.Try(unix.SYS_WRITE, fd, "1000", 4)
	s.Try(unix.SYS_CLOSE, fd)
}

// DropCapabilities adds the step that empties a stub's capability sets.
func DropCapabilities(s *launch.Script) {
	const header = unix.LINUX_CAPABILITY_VERSION_3 // and pid 0, in the high half
	s.Call("drop capabilities", unix.SYS_CAPSET, launch.Words(header), launch.Words(0, 0, 0))
}

// DropBoundingSet adds the steps that keep a stub's descendants from ever gaining
// a capability. It does nothing in a stub that lacks CAP_SETPCAP, or for
// capabilities that the kernel does not know; no_new_privs holds regardless.
func DropBoundingSet(s *launch.Script) {
	for c := 0; c <= unix.CAP_LAST_CAP; c++ {
		s.Try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, c)
	}
}
