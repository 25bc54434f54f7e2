package capability

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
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
func (c *Capability) Connect(host string, port int) (rule int, _ Verdict) {
	if !ValidHost(host) {
		return -1, Verdict{Reason: "that is not a host's name or address"}
	}
	if pattern, denied := c.Denies(host); denied {
		return -1, Verdict{Reason: "denied_hosts has " + pattern}
	}
	reason := "no rule in network_egress_rules names this host"
	for i, rule := range c.Egress {
		if !hostMatches(rule.Domain, host) {
			continue
		}
		if port == AnyPort || len(rule.Ports) == 0 || slices.Contains(rule.Ports, port) {
			return i, Verdict{Allowed: true, Reason: "network_egress_rules has " + rule.Domain}
		}
		reason = fmt.Sprintf("the rule for %s does not list port %d", rule.Domain, port)
	}
	return -1, Verdict{Reason: reason}
}

// Denies returns the entry of denied_hosts that a name or an address matches.
func (c *Capability) Denies(host string) (pattern string, _ bool) {
	for _, pattern := range c.DeniedHosts {
		if hostMatches(strings.TrimSuffix(strings.TrimSpace(pattern), "."), strings.TrimSuffix(host, ".")) {
			return pattern, true
		}
	}
	return "", false
}

// DeniesAddress returns the address or range in denied_hosts that holds the address of a name.
func (c *Capability) DeniesAddress(address netip.Addr) (pattern string, _ bool) {
	for _, pattern := range c.DeniedHosts {
		if network, ok := networkOf(strings.TrimSpace(pattern)); ok && network.Contains(address.Unmap()) {
			return pattern, true
		}
	}
	return "", false
}

// DirectPorts returns the ports on which a name can be reached without a proxy:
// those of the rules that match it, with 80 and 443 for a rule that lists none.
func (c *Capability) DirectPorts(host string) (ports []int) {
	for _, rule := range c.Egress {
		if !hostMatches(rule.Domain, host) {
			continue
		}
		if ports = append(ports, rule.Ports...); len(rule.Ports) == 0 {
			ports = append(ports, 80, 443)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// hostMatches compares addresses by value, and names by a glob whose * crosses
// dots. A leading "*." also matches the name that follows it.
func hostMatches(pattern, host string) bool {
	pattern, host = strings.ToLower(strings.TrimSpace(pattern)), strings.ToLower(host)
	if address, err := netip.ParseAddr(host); err == nil {
		if network, ok := networkOf(pattern); ok {
			return network.Contains(address.Unmap())
		}
		host = address.Unmap().String()
	}
	apex, _ := path.Match(strings.TrimPrefix(pattern, "*."), host)
	whole, _ := path.Match(pattern, host)
	return apex || whole
}

// networkOf reads an address or a CIDR range.
func networkOf(pattern string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(strings.Trim(pattern, "[]")); err == nil {
		return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), true
	}
	network, err := netip.ParsePrefix(pattern)
	return network, err == nil
}

// ValidHost reports whether text is an address, or a name that DNS could hold.
func ValidHost(text string) bool {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Zone() == ""
	}
	return len(text) <= 254 && validLabels(text, "")
}

// validLabels reports whether the labels of a name have only the signs of a host's, or extra ones.
func validLabels(name, extra string) bool {
	for label := range strings.SplitSeq(strings.TrimSuffix(name, "."), ".") {
		if label == "" || strings.Trim(strings.ToLower(label), "abcdefghijklmnopqrstuvwxyz0123456789-_"+extra) != "" {
			return false
		}
	}
	return !strings.ContainsFunc(name, func(r rune) bool { return r > '~' }) // some have an ASCII letter for their lower case
}

const patternHint = "write a host such as example.com or *.example.com, in ASCII and with no scheme, port or path; or an address or CIDR range"

// matchable reports whether some host could match a pattern.
func matchable(pattern string) bool {
	pattern = strings.TrimSpace(pattern)
	_, isNetwork := networkOf(pattern)
	_, badGlob := path.Match(pattern, "")
	return isNetwork || badGlob == nil && validLabels(pattern, "*?[]^")
}
