package hyperlight

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/jail"
	"sbx/internal/tiers/internal/native"
)

//go:embed bridge/*.py bridge/*.js
var bridgeFiles embed.FS

const (
	// guestBaseMB is what a guest has written before its first snippet, and bridgeMB
	// what the host may use beside a guest: an interpreter, the module, and messages.
	guestBaseMB, bridgeMB = 32, 384
	// mostMemoryMB keeps a guest below the largest machine that the runtime makes.
	mostMemoryMB = 8192
	bridgeTasks  = 32
	// bootSeconds is the CPU time that a bridge may take beyond its job's.
	bootSeconds = 60
)

type tier struct {
	Config
	host        *host.Host
	jails       *jail.Builder
	bootTimeout time.Duration
}

// New returns the tier. Only running a snippet shows whether it works here.
func New(ctx context.Context, h *host.Host, config Config, bootTimeout time.Duration) (tiers.Tier, error) {
	t := &tier{Config: config, host: h, bootTimeout: bootTimeout}
	t.Guest = cmp.Or(t.Guest, "python")
	if t.Guest != "python" && t.Guest != "javascript" {
		return nil, unusable(fmt.Errorf("there is no guest %q", t.Guest), "give --hyperlight-guest python or javascript")
	}
	err := t.locate(ctx, h)
	if err != nil {
		return nil, err
	}
	if err := unix.Access(jail.KVM, unix.R_OK|unix.W_OK); err != nil {
		return nil, unusable(fmt.Errorf("cannot use %s: %w", jail.KVM, err), "turn on hardware virtualization, and join the group kvm: sudo usermod -aG kvm $USER")
	}
	if t.jails, err = jail.NewBuilder(h, nil); err != nil {
		return nil, err
	}
	t.jails.Extra = jail.Extra{Program: t.Python, File: t.Module, KVM: true}
	return t, nil
}

func unusable(why error, hint string) error { return &tiers.Refusal{Reason: why.Error(), Hint: hint} }

func (*tier) Name() capability.Tier { return capability.TierHyperlight }

// BootTimeout implements tiers.Booter.
func (t *tier) BootTimeout() time.Duration { return t.bootTimeout }

// Exiting implements tiers.Interpreter.
func (t *tier) Exiting(code int) *tiers.Snippet {
	format := map[string]string{"python": "raise SystemExit(%d)", "javascript": "process.exit(%d)"}[t.Guest]
	return &tiers.Snippet{Language: t.Guest, Text: fmt.Sprintf(format, code)}
}

func (t *tier) Close() error { return t.jails.Close() }

func (t *tier) Create(ctx context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	c := spec.Capability
	if err := decide.Refusal(c.WithTier(t.Name())); err != nil {
		return nil, &tiers.Refusal{Reason: err.Error(), Hint: "use the seccomp tier"}
	} else if spec.Handover != nil {
		return nil, &tiers.Refusal{Reason: "grader: the hyperlight tier runs only snippets", Hint: "use expect_stdout, or another tier"}
	} else if c.Limits.MaxMemoryMB > mostMemoryMB {
		return nil, &tiers.Refusal{Reason: fmt.Sprintf("resource_limits.max_memory_mb: the hyperlight tier has at most %d", mostMemoryMB), Hint: "lower it, or use another tier"}
	}
	outer, err := t.jail(ctx, spec)
	if err != nil {
		return nil, err
	}
	b := &sandbox{Sandbox: outer, tier: t, job: c, turn: make(chan struct{}, 1)}
	if spec.Checkpoint != nil {
		err = b.unpack(ctx, spec.Checkpoint)
	}
	if err == nil { // so that the start of the machine is not in a job's time
		err = b.Warm(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// jail makes the sandbox of a bridge. It gets nothing of a caller's folder, and no
// checkpoint, which could replace the bridge's interpreter.
func (t *tier) jail(ctx context.Context, spec tiers.Spec) (*native.Sandbox, error) {
	c := *spec.Capability
	c.Process = capability.Process{AllowSubprocess: new(false)}
	c.Limits.MaxPIDs, c.Limits.MaxMemoryMB = bridgeTasks, c.Limits.MaxMemoryMB+guestBaseMB+bridgeMB
	if c.Limits.MaxCPUSeconds += bootSeconds; spec.Lasting {
		c.Limits.MaxMemoryMB *= 3 // for a snapshot, and the one that it is making or has come from
		c.Limits.MaxCPUSeconds = 1 << 32
	}
	provided := map[string]string{}
	maps.Copy(provided, spec.Provided)
	entries, err := bridgeFiles.ReadDir("bridge")
	for _, entry := range entries {
		text, failure := bridgeFiles.ReadFile("bridge/" + entry.Name())
		provided[entry.Name()], err = string(text), cmp.Or(err, failure)
	}
	if err != nil {
		return nil, err
	}
	config, job, err := t.jails.Build(ctx, tiers.Spec{Capability: &c, Lasting: true, Provided: provided})
	if err != nil {
		return nil, err
	}
	config.Confine, config.OneScript, config.Users = job.Apply, true, job.Users(true)
	config.Info.Home, config.Info.Temp = config.Info.Workspace, config.Info.Workspace
	config.Info.Enforcement = slices.Concat([]string{"kvm", "wasm"}, config.Info.Enforcement)
	outer, err := native.New(config)
	if err != nil {
		return nil, err
	}
	return outer.(*native.Sandbox), nil
}
