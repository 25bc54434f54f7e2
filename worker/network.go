package worker

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"sbx/internal/provider"
	"sbx/internal/tool"
	"sbx/tiers"
	"sbx/worker/internal/egress"
	"sbx/worker/internal/gateway"
)

// Network is what a worker's jobs can be given beyond their sandboxes.
type Network struct {
	shared *gateway.Shared
	routes egress.Routes
}

// NetworkConfig is the operator's part of a Network.
type NetworkConfig struct {
	Providers []provider.Provider
	Tools     []*tool.Tool
	// AllowNet holds the addresses that egress may reach though they are not public.
	AllowNet []netip.Prefix
	// Resolve replaces DNS for some names, which are in lower case.
	Resolve map[string][]netip.Addr
}

// NewNetwork returns one for all jobs of a worker to share.
func NewNetwork(config NetworkConfig) (*Network, error) {
	routes := egress.Routes{AllowNet: config.AllowNet, Resolve: config.Resolve}
	shared, err := gateway.NewShared(config.Providers, config.Tools, routes)
	return &Network{shared, routes}, err
}

// DialRegistry connects to an address while pulling a job's image. Unless the
// operator trusts that registry, it reaches only what egress could.
func (n *Network) DialRegistry(ctx context.Context, registry, address string, trusted bool) (net.Conn, error) {
	if trusted {
		return n.routes.DialContext(ctx, "tcp", address)
	}
	conn, err := n.routes.DialPermitted(ctx, address)
	if errors.Is(err, egress.ErrNotPermitted) {
		err = &tiers.Refusal{Reason: address + ": " + err.Error(), Hint: "the worker's operator can allow that with --allow-registry " + registry}
	}
	return conn, err
}

// An Account is a job's place in a fleet's store. A *queue.Attempt is one.
type Account = gateway.Account
