package machine

import (
	"context"
	"fmt"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/tiers"
	"sbx/internal/tiers/gvisor"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/seccomp"
)

// Admit is Choose for a submitted job. It also refuses, ahead of the whole batch,
// a capability that this version or the chosen tier would refuse job by job.
func (m *Machine) Admit(ctx context.Context, c *capability.Capability, allowedPaths []string) error {
	if err := decide.Refusal(c); err != nil {
		return err
	}
	if err := m.Choose(ctx, c, false); err != nil {
		return err
	}
	if err := decide.Refusal(c); err != nil { // again, for a tier that it fell back to
		return err
	}
	key := unprobedKey(c)
	if key == "" {
		return nil
	}
	layout := fmt.Sprintf("%q %t %q %q %#v", c.Tier, c.Limits.MaxCPUs > 0, c.Filesystem.WritablePaths, []string{string(c.Filesystem.Mode), c.Workdir, c.User}, c.Filesystem.Mounts)
	if m.tried[layout] {
		return nil
	}
	m.tried[layout] = true
	sandbox, err := m.Tiers[c.Tier].Create(ctx, tiers.Spec{Capability: c, AllowedPaths: allowedPaths})
	if err != nil {
		return c.Locate(key, err)
	}
	return sandbox.Close()
}

// unprobedKey returns the first key for which a tier may refuse a capability although its
// probe, which has tried the default one, passed. It is empty if there is nothing to try.
func unprobedKey(c *capability.Capability) string {
	switch {
	case c.Image != "": // which is not here yet
		return ""
	case len(c.Filesystem.Mounts) > 0:
		return "filesystem_config.mounts"
	case c.User != "":
		return "user"
	case c.Workdir != "":
		return "workdir"
	case c.Filesystem.Mode != capability.ReadOnly:
		return "filesystem_config.mode"
	case c.Limits.MaxCPUs > 0:
		return "resource_limits.max_cpus"
	}
	return ""
}

// Choose settles which tier a capability gets, and sets c.Tier. It never gives
// a weaker one than was named: only a capability that names none falls back, and
// only to landlock. forCaller says that the writable paths are the host's.
func (m *Machine) Choose(ctx context.Context, c *capability.Capability, forCaller bool) error {
	const key = "sandbox_tier"
	name := c.Tier
	if name == capability.TierAuto {
		name = m.strongest(ctx, c, forCaller)
	}
	health := m.Probe(ctx, name)
	if !health.Usable && !c.Stated(key) && m.Probe(ctx, capability.TierLandlock).Usable {
		m.config.Warn(fmt.Sprintf("the %s tier does not work here (%s); using the weaker landlock tier, see sbx doctor", name, health.Reason))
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
		m.config.Warn(processWarning)
	}
	return nil
}

// Unproven returns a tier without its probe, which takes as long as a short command
// does, or nil if it cannot. Whoever gets no further with it than worker.ErrNotStarted
// should turn to Choose.
func (m *Machine) Unproven(name capability.Tier) tiers.Tier {
	// The others have a choice of runtimes, a warning to give, or a boot that may hang.
	open := map[capability.Tier]func(*host.Host) (tiers.Tier, error){capability.TierSeccomp: seccomp.New, capability.TierGVisor: gvisor.New}[name]
	if open == nil {
		return nil
	}
	tier, err := open(m.Host)
	if err != nil {
		return nil
	}
	m.unproven = append(m.unproven, tier)
	return tier
}

// strongest returns what auto means for a capability.
func (m *Machine) strongest(ctx context.Context, c *capability.Capability, forCaller bool) capability.Tier {
	for _, name := range decide.Strongest() {
		if name == capability.TierFirecracker && forCaller && c.Filesystem.Mode == capability.ReadWrite ||
			name == capability.TierGVisor && c.Limits.MaxCPUs > 0 && !m.SchedulesCPU() {
			continue
		}
		if !m.mayHang(name) && decide.Refusal(c.WithTier(name)) == nil && m.Probe(ctx, name).Usable {
			return name
		}
	}
	return capability.TierSeccomp
}
