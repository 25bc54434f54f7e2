package worker

import (
	"net/netip"

	"sbx/internal/provider"
	"sbx/worker/internal/egress"
	"sbx/worker/internal/gateway"
)

// Network is what a worker's jobs can be given beyond their sandboxes.
type Network struct{ shared *gateway.Shared }

// NetworkConfig is the operator's part of a Network.
type NetworkConfig struct {
	Providers []provider.Provider
	// AllowNet holds the addresses that egress may reach though they are not public.
	AllowNet []netip.Prefix
	// Resolve replaces DNS for some names, which are in lower case.
	Resolve map[string][]netip.Addr
}

// NewNetwork returns one for all jobs of a worker to share.
func NewNetwork(config NetworkConfig) (*Network, error) {
	shared, err := gateway.NewShared(config.Providers, egress.Routes{AllowNet: config.AllowNet, Resolve: config.Resolve})
	return &Network{shared}, err
}

// An Account is a job's place in a fleet's store. A *queue.Attempt is one.
type Account = gateway.Account
