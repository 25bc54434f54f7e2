// Package egress is a sandbox's only way to other hosts. It answers the sandbox's
// DNS queries itself, and carries the TCP connections that the capability grants.
//
// The job only ever names a host. The worker resolves that name, checks the
// address and dials that same address, so no answer of a DNS server can lead a
// job somewhere else.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/match"
	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/httpconn"
	"sbx/jobs"
)

// Config describes the gate of one sandbox.
type Config struct {
	Capability *capability.Capability
	Routes     Routes
	Trail      *audit.Trail
	// Listen serves each connection to an address of the sandbox, until the listener
	// that it returns is closed. It closes the connection when serve returns.
	Listen func(address netip.AddrPort, serve func(net.Conn)) (net.Listener, error)
	HTTP   *httpconn.Server
	// Job ends when the job has. From then on, nothing waits for a server.
	Job context.Context
	// Local holds the hosts that the worker answers for itself.
	Local map[Target]Service
}

// A Service stands in for a host.
type Service struct {
	// Secure wraps a connection in TLS. It is nil for a host that speaks plain HTTP.
	Secure  func(net.Conn) net.Conn
	Handler http.Handler
}

// Gate is safe for concurrent use.
type Gate struct {
	Config
	ctx       context.Context
	names     names
	transport func() *transports

	mu     sync.Mutex
	recent map[int][]time.Time // by rule: when it was used in the last minute
}

// New returns a gate whose connections end with ctx.
func New(ctx context.Context, config Config) *Gate {
	g := &Gate{Config: config, ctx: ctx, recent: map[int][]time.Time{}}
	g.transport = sync.OnceValue(g.newTransports)
	return g
}

// A Refusal is the gate's answer to a request that it does not carry.
type Refusal struct {
	Status int // as in HTTP
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

func (g *Gate) refuse(target string, status int, reason, hint string) error {
	g.Trail.Refuse(jobs.OnEgress, target, reason, hint)
	return &Refusal{status, reason}
}

func (g *Gate) refuseHost(target, host string, verdict decide.Verdict) error {
	hint := ""
	if _, denied := decide.DeniesHost(g.Capability, host); !denied && match.ValidHost(host) {
		hint = fmt.Sprintf("to allow it, add {domain: %q} to network_egress_rules", host)
	}
	return g.refuse(target, http.StatusForbidden, verdict.Reason, hint)
}

// admit decides on one connection or request, and counts it.
func (g *Gate) admit(to Target) error {
	rule, verdict := decide.Connect(g.Capability, to.Host, to.Port)
	if !verdict.Allowed {
		return g.refuseHost(to.String(), to.Host, verdict)
	}
	return g.count(to, rule)
}

// AdmitModelCall is for a host that needs no rule. It is subject to denied_hosts,
// and to the rate of a rule that names it.
func (g *Gate) AdmitModelCall(to Target) error {
	rule, verdict := decide.Connect(g.Capability, to.Host, to.Port)
	if _, denied := decide.DeniesHost(g.Capability, to.Host); denied {
		return g.refuseHost(to.String(), to.Host, verdict)
	} else if !verdict.Allowed {
		return nil
	}
	return g.count(to, rule)
}

func (g *Gate) count(to Target, index int) error {
	rule, now := g.Capability.Egress[index], time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	recent := g.recent[index]
	for len(recent) > 0 && now.Sub(recent[0]) >= time.Minute {
		recent = recent[1:]
	}
	if g.recent[index] = recent; len(recent) >= rule.RateLimitPerMin {
		return g.refuse(to.String(), http.StatusTooManyRequests,
			fmt.Sprintf("the rule for %s allows %d a minute", rule.Domain, rule.RateLimitPerMin), "raise the rule's rate_limit_per_min")
	}
	g.recent[index] = append(recent, now)
	return nil
}

// dial connects to a target that has been admitted.
func (g *Gate) dial(ctx context.Context, to Target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(g.Job, func() { time.AfterFunc(lastDial, cancel) })()
	addresses, err := g.Routes.lookup(ctx, to.Host)
	var own []netip.Addr
	if err == nil {
		own, err = ownAddresses()
	}
	if err != nil {
		return nil, g.unreachable(to, err)
	}
	reason, hint := "", ""
	addresses = slices.DeleteFunc(addresses, func(address netip.Addr) bool {
		pattern, denied := decide.DeniesAddress(g.Capability, destination(address))
		switch {
		case denied:
			reason, hint = "denied_hosts has "+pattern, ""
		case !permitted(address, g.Routes.AllowNet, own):
			reason = ErrNotPermitted.Error()
			hint = fmt.Sprint("the operator can allow that with --allow-net ", address)
		default:
			return false
		}
		return true
	})
	if len(addresses) == 0 && reason != "" {
		return nil, g.refuse(to.String(), http.StatusForbidden, reason, hint)
	}
	conn, err := dialAny(ctx, addresses, to.Port)
	if err != nil {
		return nil, g.unreachable(to, err)
	}
	return conn, nil
}

// unreachable records a failure too, since inside the sandbox it looks like a refusal.
func (g *Gate) unreachable(to Target, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return g.refuse(to.String(), http.StatusBadGateway, "it is allowed, but the worker cannot reach it: "+cause(err), "")
}

// cause leaves out the worker's own address.
func cause(err error) string {
	if op, ok := err.(*net.OpError); ok { //nolint:errorlint // only the outermost has it
		err = op.Err
	}
	return err.Error()
}

func (g *Gate) allow(to Target) {
	_, verdict := decide.Connect(g.Capability, to.Host, to.Port)
	g.Trail.Allow(jobs.OnEgress, to.String(), verdict.Reason)
}

// checkName refuses a name in TLS or HTTP that is not the target's. Hosts that share an address go by it.
func (g *Gate) checkName(to Target, protocol, name string) error {
	if named, err := parseTarget(name, to.Port); name == "" || err == nil && named.Host == to.Host {
		return nil
	}
	return g.refuse(to.String(), http.StatusForbidden, fmt.Sprintf("its %s names another host, %q", protocol, name), "")
}
