package seccomp

import (
	"context"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/jail"
	"sbx/internal/tiers/internal/native"
)

type tier struct{ jails *jail.Builder }

// New returns the tier. Only running a program shows whether it works here.
func New(h *host.Host) (tiers.Tier, error) {
	jails, err := jail.NewBuilder(h, nil)
	if err != nil {
		return nil, err
	}
	return tier{jails}, nil
}

func (tier) Name() capability.Tier { return capability.TierSeccomp }

func (t tier) Create(ctx context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	config, job, err := t.jails.Build(ctx, spec)
	if err != nil {
		return nil, err
	}
	config.Confine, config.OneScript, config.Users = job.Apply, true, job.Users(true)
	return native.New(config)
}

func (t tier) Close() error { return t.jails.Close() }
