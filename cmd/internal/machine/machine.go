// Package machine knows every tier: which of them work on this machine, and
// which one a capability gets.
package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/landlock"
	"sbx/tiers/process"
	"sbx/tiers/seccomp"
)

type backEnd struct {
	name   capability.Tier
	open   func(*host.Host) (tiers.Tier, error)
	remedy func() string
	weak   bool // a worker offers it only if its operator says so
}

// backEnds lists the tiers of this version, strongest first.
var backEnds = []backEnd{
	{capability.TierSeccomp, seccomp.New, seccomp.Remedy, false},
	{capability.TierLandlock, landlock.New, landlock.Remedy, true},
	{capability.TierProcess, process.New, process.Remedy, true},
}

// absent lists the tiers that a file may name and this version does not have.
var absent = []capability.Tier{
	capability.TierFirecracker, capability.TierGVisor, capability.TierContainer, capability.TierHyperlight, capability.TierAzure,
}

// Health says whether a tier works here.
type Health struct {
	Tier        capability.Tier `json:"tier"`
	Usable      bool            `json:"usable"`
	Reason      string          `json:"reason"`
	Enforcement []string        `json:"enforcement"`
	Fix         string          `json:"fix"`
}

// Machine opens tiers as they are asked for. It is not safe for concurrent use.
type Machine struct {
	*host.Host
	// Tiers holds those that have passed their probe.
	Tiers map[capability.Tier]tiers.Tier

	health map[capability.Tier]Health
	tried  map[string]bool // layouts that a sandbox has been made for
	warn   func(string)
}

// Open opens the machine. warn receives each weakening of what was asked for.
func Open(config host.Config, warn func(string)) (*Machine, error) {
	h, err := host.Open(config)
	if err != nil {
		return nil, err
	}
	return &Machine{
		Host: h, Tiers: map[capability.Tier]tiers.Tier{},
		health: map[capability.Tier]Health{}, tried: map[string]bool{}, warn: warn,
	}, nil
}

// Close closes the tiers and the host.
func (m *Machine) Close() error {
	var errs []error
	for _, tier := range m.Tiers {
		errs = append(errs, tier.Close())
	}
	return errors.Join(append(errs, m.Host.Close())...)
}

// Survey probes every tier.
func (m *Machine) Survey(ctx context.Context) []Health {
	var all []Health
	for _, b := range backEnds {
		all = append(all, m.Probe(ctx, b.name))
	}
	for _, name := range absent {
		all = append(all, m.Probe(ctx, name))
	}
	return all
}

// Probe finds out, once, whether a tier works, by running a program in it.
func (m *Machine) Probe(ctx context.Context, name capability.Tier) Health {
	if _, known := m.health[name]; !known {
		m.health[name] = m.probe(ctx, name)
	}
	return m.health[name]
}

func (m *Machine) probe(ctx context.Context, name capability.Tier) Health {
	health := Health{Tier: name, Enforcement: []string{}}
	i := slices.IndexFunc(backEnds, func(b backEnd) bool { return b.name == name })
	if i < 0 {
		health.Reason = "this version of sbx does not have it"
		return health
	}
	tier, err := backEnds[i].open(m.Host)
	if err == nil {
		var enforcement []string
		if enforcement, err = tiers.Probe(ctx, tier); err == nil {
			m.Tiers[name] = tier
			health.Usable, health.Reason, health.Enforcement = true, "a test program ran in it", enforcement
			return health
		}
		err = errors.Join(err, tier.Close())
	}
	health.Reason, health.Fix = err.Error(), backEnds[i].remedy()
	return health
}

// OpenFor opens the tiers of a worker that runs other people's jobs: every strong
// one that works, and the weak ones that its operator allows, which must work.
func (m *Machine) OpenFor(ctx context.Context, allowed []capability.Tier) error {
	var failure error
	for _, b := range backEnds {
		asked := slices.Contains(allowed, b.name)
		if b.weak && !asked {
			continue
		}
		if health := m.Probe(ctx, b.name); !health.Usable {
			failure = input.WithHint(fmt.Errorf("the %s tier does not work here: %s", b.name, health.Reason), cmp.Or(health.Fix, "see sbx doctor"))
			if asked {
				return failure
			}
			m.warn(failure.Error())
		}
	}
	if i := slices.IndexFunc(allowed, func(name capability.Tier) bool { return m.Tiers[name] == nil }); i >= 0 {
		return input.WithHint(fmt.Errorf("this version of sbx does not have the %s tier", allowed[i]), "--allow-tier takes landlock or process")
	}
	if len(m.Tiers) == 0 {
		return input.WithHint(errors.New("no tier works here, so no job could run"), input.HintOf(failure)+"; or offer a weaker one with --allow-tier landlock")
	}
	if m.Tiers[capability.TierProcess] != nil {
		m.warn(processWarning)
	}
	return nil
}

const processWarning = "the process tier has no isolation: a job can read, write and reach all that you can"

// Admit is Choose for a submitted job. It also refuses, ahead of the whole batch,
// a capability that this version or the chosen tier would refuse job by job.
func (m *Machine) Admit(ctx context.Context, c *capability.Capability, allowedPaths []string) error {
	if err := c.Refusal(); err != nil {
		return err
	}
	if err := m.Choose(ctx, c); err != nil {
		return err
	}
	if err := c.Refusal(); err != nil { // again, for a tier that it fell back to
		return err
	}
	// Tiers refuse only layouts, and the probe has tried the default one.
	key := "filesystem_config.mode"
	if len(c.Filesystem.Mounts) > 0 {
		key = "filesystem_config.mounts"
	} else if c.Workdir != "" {
		key = "workdir"
	}
	layout := fmt.Sprintf("%q %q %q %#v", c.Tier, c.Filesystem.WritablePaths, []string{string(c.Filesystem.Mode), c.Workdir}, c.Filesystem.Mounts)
	if m.tried[layout] || c.Workdir == "" && c.Filesystem.Mode == capability.ReadOnly && len(c.Filesystem.Mounts) == 0 {
		return nil
	}
	m.tried[layout] = true
	sandbox, err := m.Tiers[c.Tier].Create(ctx, tiers.Spec{Capability: c, AllowedPaths: allowedPaths})
	if err != nil {
		return c.Locate(key, err)
	}
	return sandbox.Close()
}

// Choose settles which tier a capability gets, and sets c.Tier. It never gives
// a weaker one than was named: only a capability that names none falls back, and
// only to landlock.
func (m *Machine) Choose(ctx context.Context, c *capability.Capability) error {
	const key = "sandbox_tier"
	name := c.Tier
	if name == capability.TierAuto {
		name = capability.TierSeccomp
	}
	health := m.Probe(ctx, name)
	if !health.Usable && !c.Stated(key) && m.Probe(ctx, capability.TierLandlock).Usable {
		m.warn(fmt.Sprintf("the %s tier does not work here (%s); using the weaker landlock tier, see sbx doctor", name, health.Reason))
		health = m.Probe(ctx, capability.TierLandlock)
	}
	if !health.Usable {
		hint := "name a tier that sbx doctor lists as usable, in sandbox_tier or with --tier"
		if health.Fix != "" {
			hint = health.Fix + "; or " + hint
		}
		return c.Locate(key, input.WithHint(fmt.Errorf("the %s tier is not available on this machine: %s", c.Tier, health.Reason), hint))
	}
	if c.Tier = health.Tier; c.Tier == capability.TierProcess {
		m.warn(processWarning)
	}
	return nil
}
