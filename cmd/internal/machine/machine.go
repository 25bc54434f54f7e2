// Package machine knows every tier: which of them work on this machine, and
// which one a capability gets.
package machine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure"
	"sbx/internal/tiers/firecracker"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/hyperlight"
)

const processWarning = "the process tier has no isolation: a job can read, write and reach all that you can"

// Config is the operator's say on the tiers.
type Config struct {
	host.Config
	// Runtime is that of the container tier. Empty means the strongest that works.
	Runtime    string
	Hyperlight hyperlight.Config
	Azure      azure.Config
	// BootTimeout is how long a virtual machine may take to come up.
	BootTimeout time.Duration
	// Warn receives each weakening of what was asked for.
	Warn func(string)
	Log  *slog.Logger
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
	// Tiers holds those that Probe has found to work.
	Tiers map[capability.Tier]tiers.Tier

	config   Config
	probes   map[capability.Tier]*probe
	tried    map[string]bool // layouts that a sandbox has been made for
	unproven []tiers.Tier

	life context.Context // of the probes, which outlast the calls that begin them
	end  context.CancelFunc
	busy sync.WaitGroup
}

// A probe runs in the background. Its other fields are set once done is closed.
type probe struct {
	done chan struct{}
	Health
	tier tiers.Tier
}

// Open opens the machine.
func Open(config Config) (*Machine, error) {
	h, err := host.Open(config.Config)
	if err != nil {
		return nil, err
	}
	m := &Machine{Host: h, config: config, Tiers: map[capability.Tier]tiers.Tier{}, probes: map[capability.Tier]*probe{}, tried: map[string]bool{}}
	m.life, m.end = context.WithCancel(context.Background())
	return m, nil
}

// Close ends the probes, and closes the tiers and the host.
func (m *Machine) Close() error {
	m.end()
	m.busy.Wait()
	var errs []error
	for _, p := range m.probes {
		if p.tier != nil {
			errs = append(errs, p.tier.Close())
		}
	}
	for _, tier := range m.unproven {
		errs = append(errs, tier.Close())
	}
	return errors.Join(append(errs, m.Host.Close())...)
}

// Survey probes every tier, all at once.
func (m *Machine) Survey(ctx context.Context) (all []Health) {
	for _, b := range backEnds {
		m.begin(b.name)
	}
	for _, b := range backEnds {
		all = append(all, m.Probe(ctx, b.name))
	}
	return all
}

// Probe finds out, once, whether a tier works, by running a program in it.
func (m *Machine) Probe(ctx context.Context, name capability.Tier) Health {
	p := m.begin(name)
	select {
	case <-p.done:
	case <-ctx.Done():
		return Health{Tier: name, Reason: context.Cause(ctx).Error(), Enforcement: []string{}}
	}
	if p.tier != nil {
		m.Tiers[name] = p.tier
	}
	return p.Health
}

// mayHang reports whether the probe of a tier may take its whole deadline to fail.
func (m *Machine) mayHang(name capability.Tier) bool {
	return name == capability.TierFirecracker && !firecracker.Booted(m.Host)
}

func (m *Machine) begin(name capability.Tier) *probe {
	if m.probes[name] == nil {
		p := &probe{done: make(chan struct{}), Health: Health{Tier: name, Enforcement: []string{}}}
		m.probes[name] = p
		m.busy.Go(func() {
			defer close(p.done)
			m.run(p)
		})
	}
	return m.probes[name]
}

func (m *Machine) run(p *probe) {
	i := slices.IndexFunc(backEnds, func(b backEnd) bool { return b.name == p.Tier })
	if i < 0 {
		p.Reason = "there is no such tier"
		return
	}
	for _, open := range backEnds[i].ways(m) {
		tier, err := open(m.life)
		if err == nil {
			var enforcement []string
			if enforcement, err = tiers.Probe(m.life, tier); err == nil {
				p.tier, p.Health = tier, Health{Tier: p.Tier, Usable: true, Reason: "a test program ran in it", Enforcement: enforcement}
				return
			}
			err = errors.Join(err, tier.Close())
		}
		p.Reason, p.Fix = err.Error(), cmp.Or(input.HintOf(err), backEnds[i].remedy())
	}
}
