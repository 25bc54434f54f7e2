package worker

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"sbx/internal/provider"
	"sbx/internal/tiers"
	"sbx/internal/tool"
	"sbx/internal/worker/internal/egress"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

// egressLogTime is how long a result waits for a tiers.EgressLog.
const egressLogTime = 20 * time.Second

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

// noteEgress audits what a sandbox's service has decided on its connections, if that is not the worker's part.
func (e *Execution) noteEgress(ctx context.Context, sandbox tiers.Sandbox) {
	log, ok := sandbox.(tiers.EgressLog)
	if !ok || ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, egressLogTime)
	defer cancel()
	decisions, err := log.Egress(ctx)
	if err != nil { // the service has enforced the rules all the same
		e.Log.WarnContext(ctx, "cannot read a sandbox's record of connections", "job_id", e.JobID, "error", err)
	}
	for _, d := range decisions {
		if d.Allowed {
			e.trail.Allow(jobs.OnEgress, d.Target, "the service's egress policy allows it")
		} else {
			e.trail.Refuse(jobs.OnEgress, d.Target, "the service's egress policy refuses it", "add the host to network_egress_rules, and see that denied_hosts does not have it")
		}
	}
}
