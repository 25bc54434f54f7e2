package azure

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/match"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/service"
)

// policyFor denies all but the hosts of a capability's rules. The first rule that matches decides.
func policyFor(c *capability.Capability) (service.Policy, error) {
	policy := service.Policy{Default: service.Deny, Inspection: "Full"} // the others let out what is not HTTP
	if len(c.Egress) == 0 {
		return policy, nil
	}
	add := func(key, pattern, action string) error {
		patterns := spell(pattern)
		if patterns == nil {
			return &tiers.Refusal{
				Reason: fmt.Sprintf("%s: the azure tier cannot enforce %q", key, pattern),
				Hint:   "write a host such as example.com or *.example.com, with no address or other wildcard; or use the seccomp tier",
			}
		}
		for _, pattern := range patterns {
			_, denied := decide.DeniesHost(c, pattern)
			if rule := (service.HostRule{Pattern: pattern, Action: action}); (action == service.Deny || !denied) && !slices.Contains(policy.Hosts, rule) {
				policy.Hosts = append(policy.Hosts, rule)
			}
		}
		return nil
	}
	for _, pattern := range c.DeniedHosts {
		if err := add("denied_hosts", strings.TrimSuffix(strings.TrimSpace(pattern), "."), service.Deny); err != nil {
			return policy, err
		}
	}
	for i, rule := range c.Egress {
		if err := add(fmt.Sprintf("network_egress_rules[%d].domain", i), rule.Domain, service.Allow); err != nil {
			return policy, err
		}
	}
	return policy, nil
}

// spell returns the service's patterns for one of sbx's, or nil if it has none.
func spell(pattern string) []string {
	pattern = strings.ToLower(strings.TrimSpace(pattern))
	name, wild := strings.CutPrefix(pattern, "*.")
	_, notAnAddress := netip.ParseAddr(name)
	switch {
	case pattern == "*":
	case notAnAddress == nil, !match.ValidHost(name), strings.HasSuffix(name, "."):
		return nil
	case wild:
		return []string{pattern, name}
	}
	return []string{pattern}
}

// checkPolicy compares what the service says is in force with what it was asked for.
func checkPolicy(asked, got service.Policy) error {
	same := func(a, b service.HostRule) bool {
		return strings.EqualFold(a.Pattern, b.Pattern) && strings.EqualFold(a.Action, b.Action)
	}
	if strings.EqualFold(asked.Default, got.Default) && strings.EqualFold(asked.Inspection, got.Inspection) &&
		slices.EqualFunc(asked.Hosts, got.Hosts, same) && len(got.Rules) == 0 {
		return nil
	}
	return &tiers.Refusal{
		Reason: fmt.Sprintf("network_egress_rules: Azure gave the sandbox another egress policy than it was asked for: %.300s", fmt.Sprintf("%s", got)),
		Hint:   "check whether the sandbox group changes the policies of its sandboxes",
	}
}

// An egressLog remembers the service's last list, each of which may repeat older ones.
type egressLog struct {
	mu   sync.Mutex
	seen map[verdict]int
}

type verdict struct {
	service.Decision
	allowed bool
}

// Egress implements tiers.EgressLog.
func (b *sandbox) Egress(ctx context.Context) (fresh []tiers.EgressDecision, _ error) {
	b.egress.mu.Lock()
	defer b.egress.mu.Unlock()
	log, err := b.tier.client.EgressDecisions(ctx, b.claim.id)
	if err != nil {
		return nil, err
	}
	listed := map[verdict]int{}
	for i, decision := range slices.Concat(log.Allowed, log.Denied) {
		v := verdict{decision, i < len(log.Allowed)}
		if listed[v]++; listed[v] > b.egress.seen[v] {
			fresh = append(fresh, tiers.EgressDecision{Target: targetOf(decision), Allowed: v.allowed})
		}
	}
	b.egress.seen = listed
	return fresh, nil
}

func targetOf(d service.Decision) string {
	host, port, err := net.SplitHostPort(d.Host)
	if err != nil {
		host, port = d.Host, cmp.Or(map[string]string{"http": "80"}[strings.ToLower(d.Scheme)], "443")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || !match.ValidHost(host) { // a job chose it
		return fmt.Sprintf("%.100q:0", d.Host)
	}
	return net.JoinHostPort(host, port)
}
