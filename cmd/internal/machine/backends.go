package machine

import (
	"context"
	"errors"
	"slices"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure"
	"sbx/internal/tiers/container"
	"sbx/internal/tiers/firecracker"
	"sbx/internal/tiers/gvisor"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/hyperlight"
	"sbx/internal/tiers/landlock"
	"sbx/internal/tiers/process"
	"sbx/internal/tiers/seccomp"
)

// An opener is one way to get a tier.
type opener func(context.Context) (tiers.Tier, error)

type backEnd struct {
	name capability.Tier
	// ways are tried in order, until one passes the probe.
	ways func(*Machine) []opener
	// remedy is for an error that has no hint of its own.
	remedy func() string
}

// backEnds lists the tiers, strongest first, and then the two that need settings.
var backEnds = []backEnd{
	{capability.TierFirecracker, firecrackerWays, func() string { return "" }},
	{capability.TierGVisor, oneWay(gvisor.New), gvisor.Remedy},
	{capability.TierContainer, containerWays, container.Remedy},
	{capability.TierSeccomp, oneWay(seccomp.New), seccomp.Remedy},
	{capability.TierLandlock, oneWay(landlock.New), landlock.Remedy},
	{capability.TierProcess, oneWay(process.New), process.Remedy},
	{capability.TierHyperlight, hyperlightWays, hyperlight.Remedy},
	{capability.TierAzure, azureWays, func() string {
		return "check the --azure- flags, and that your identity has the role Container Apps SandboxGroup Data Owner"
	}},
}

// runtimes are those of the container tier, strongest first.
var runtimes = []string{"kata-runtime", "crun", "runc"}

func oneWay(open func(*host.Host) (tiers.Tier, error)) func(*Machine) []opener {
	return func(m *Machine) []opener {
		return []opener{func(context.Context) (tiers.Tier, error) { return open(m.Host) }}
	}
}

func firecrackerWays(m *Machine) []opener {
	return []opener{func(ctx context.Context) (tiers.Tier, error) {
		return firecracker.New(ctx, m.Host, m.config.BootTimeout)
	}}
}

func hyperlightWays(m *Machine) []opener {
	return []opener{func(ctx context.Context) (tiers.Tier, error) {
		return hyperlight.New(ctx, m.Host, m.config.Hyperlight, m.config.BootTimeout)
	}}
}

func azureWays(m *Machine) []opener {
	config := m.config.Azure
	config.Log = m.config.Log
	return []opener{func(ctx context.Context) (tiers.Tier, error) { return azure.New(ctx, m.Host, config) }}
}

func containerWays(m *Machine) (ways []opener) {
	names := []string{m.config.Runtime}
	if m.config.Runtime == "" {
		names = slices.DeleteFunc(slices.Clone(runtimes), func(name string) bool { return m.Find(name) == "" })
	}
	for _, name := range names {
		ways = append(ways, func(context.Context) (tiers.Tier, error) { return container.New(m.Host, name) })
	}
	if len(ways) == 0 {
		ways = append(ways, func(context.Context) (tiers.Tier, error) {
			return nil, errors.New("none of runc, crun and kata-runtime is on PATH")
		})
	}
	return ways
}
