// Package native implements the Sandbox contract for tiers whose processes run
// on the host's kernel. A tier supplies a stub that holds the sandbox and the
// steps that confine each command; limits, streams and files are done here.
package native

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/scratch"
)

// Config is a tier's part of a sandbox.
type Config struct {
	Host    *host.Host
	Limits  capability.Limits
	Info    tiers.Info // less what enforces limits
	Dir     string     // where commands start
	Scratch *scratch.Dir
	// Init is PID 1 of the sandbox, or a subreaper. It stays outside the limits,
	// so no job can starve it.
	Init *launch.Stub
	// These are as in Runner, but Confine may be nil.
	Confine               Confiner
	OneScript, Sacrificed bool
	Users                 UserFinder
	// Loopback is as in tiers.Sandbox.
	Loopback tiers.Loopback
	// CapsTasks says that the tier refuses forks at the cap where no cgroup does.
	CapsTasks bool
	// OwnKernel says that init runs a kernel for the job, and not the job itself.
	OwnKernel bool
	// Save is as in tiers.Saver. It is nil for a tier that has no checkpoints.
	Save func(context.Context, io.Writer) error
	// Leave is as in layer.Leaver, and set with Save.
	Leave func(context.Context, []string, io.Writer) error
	// Release runs last in Close. It may be nil.
	Release func()
}

// Sandbox implements tiers.Sandbox.
type Sandbox struct {
	*Runner
	Account *Account
	config  Config
}

// New takes over the config's scratch space and init, also when it fails.
func New(config Config) (tiers.Sandbox, error) {
	b, err := Open(config)
	if err != nil {
		return nil, err
	}
	b.Limit, b.Confine, b.Users = b.Account.Bounds().Apply, config.Confine, config.Users
	if b.Confine == nil {
		b.Confine = func(_ *launch.Stub, s *launch.Script) (*launch.Script, error) { return s, nil }
	}
	return b, nil
}

// Open is New for a caller that sets Confine itself, and Limit if a command is to be under the limits.
func Open(config Config) (*Sandbox, error) {
	account, err := newAccount(config)
	if err != nil {
		return nil, config.Abandon(err)
	}
	runner := &Runner{Init: config.Init, Dir: config.Dir, Owner: config.Scratch.Owner, OneScript: config.OneScript, Sacrificed: config.Sacrificed}
	return &Sandbox{Runner: runner, Account: account, config: config}, nil
}

// Info implements tiers.Sandbox.
func (b *Sandbox) Info() tiers.Info {
	info := b.config.Info
	info.Enforcement = slices.Concat(info.Enforcement, b.Account.Enforcement())
	return info
}

// Usage implements tiers.Sandbox.
func (b *Sandbox) Usage() (tiers.Usage, error) { return b.Account.Usage(b.State()) }

// Disk implements tiers.Lasting.
func (b *Sandbox) Disk() (int64, error) { return b.Account.Disk(), nil }

// WriteFile implements tiers.Sandbox.
func (b *Sandbox) WriteFile(_ context.Context, name string, mode fs.FileMode, content io.Reader) error {
	return b.config.Scratch.WriteFile(name, mode, content)
}

// Files implements tiers.Sandbox.
func (b *Sandbox) Files() (fs.FS, error) { return b.config.Scratch.Files() }

// Scratch implements scratch.Holder.
func (b *Sandbox) Scratch() *scratch.Dir { return b.config.Scratch }

// Loopback implements tiers.Sandbox.
func (b *Sandbox) Loopback() tiers.Loopback { return b.config.Loopback }

// Save implements tiers.Saver.
func (b *Sandbox) Save(ctx context.Context, archive io.Writer) error {
	if b.config.Save == nil {
		return tiers.NoCheckpoints()
	}
	return b.config.Save(ctx, archive)
}

// Leave implements layer.Leaver.
func (b *Sandbox) Leave(ctx context.Context, folders []string, archive io.Writer) error {
	return b.config.Leave(ctx, folders, archive)
}

// Close implements tiers.Sandbox.
func (b *Sandbox) Close() error {
	if b.Kill() != nil {
		// Init is dying, and its processes with it.
		<-b.Init.Exit().Done
	}
	err := b.Account.close()
	b.config.closeInit()
	err = errors.Join(err, b.config.Scratch.Remove())
	if b.config.Release != nil {
		b.config.Release()
	}
	return err
}
