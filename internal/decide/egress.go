package decide

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/match"
)

// AnyPort stands for a port that is not known yet, as when a name is looked up.
const AnyPort = 0

// A Verdict says whether something is allowed, and why.
type Verdict struct {
	Allowed bool
	Reason  string
}

// Connect decides on a TCP connection to a name or an address. If that is
// allowed, it also returns the index of the first rule that grants it.
func Connect(c *capability.Capability, host string, port int) (rule int, _ Verdict) {
	if !match.ValidHost(host) {
		return -1, Verdict{Reason: "that is not a host's name or address"}
	}
	if pattern, denied := DeniesHost(c, host); denied {
		return -1, Verdict{Reason: "denied_hosts has " + pattern}
	}
	reason := "no rule in network_egress_rules names this host"
	for i, rule := range c.Egress {
		if !match.Host(rule.Domain, host) {
			continue
		}
		if port == AnyPort || len(rule.Ports) == 0 || slices.Contains(rule.Ports, port) {
			return i, Verdict{Allowed: true, Reason: "network_egress_rules has " + rule.Domain}
		}
		reason = fmt.Sprintf("the rule for %s does not list port %d", rule.Domain, port)
	}
	return -1, Verdict{Reason: reason}
}

// DeniesHost returns the entry of denied_hosts that a name or an address matches.
func DeniesHost(c *capability.Capability, host string) (pattern string, _ bool) {
	for _, pattern := range c.DeniedHosts {
		if match.Host(strings.TrimSuffix(strings.TrimSpace(pattern), "."), strings.TrimSuffix(host, ".")) {
			return pattern, true
		}
	}
	return "", false
}

// DeniesAddress returns the address or range in denied_hosts that holds the address of a name.
func DeniesAddress(c *capability.Capability, address netip.Addr) (pattern string, _ bool) {
	for _, pattern := range c.DeniedHosts {
		if network, ok := match.Network(strings.TrimSpace(pattern)); ok && network.Contains(address.Unmap()) {
			return pattern, true
		}
	}
	return "", false
}

// DirectPorts returns the ports on which a name can be reached without a proxy:
// those of the rules that match it, with 80 and 443 for a rule that lists none.
func DirectPorts(c *capability.Capability, host string) (ports []int) {
	for _, rule := range c.Egress {
		if !match.Host(rule.Domain, host) {
			continue
		}
		if ports = append(ports, rule.Ports...); len(rule.Ports) == 0 {
			ports = append(ports, 80, 443)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
