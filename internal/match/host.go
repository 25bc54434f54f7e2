package match

import (
	"net/netip"
	"path"
	"strings"
)

// Host compares addresses by value, and names by a glob whose * crosses
// dots. A leading "*." also matches the name that follows it.
func Host(pattern, host string) bool {
	pattern, host = strings.ToLower(strings.TrimSpace(pattern)), strings.ToLower(host)
	if address, err := netip.ParseAddr(host); err == nil {
		if network, ok := Network(pattern); ok {
			return network.Contains(address.Unmap())
		}
		host = address.Unmap().String()
	}
	apex, _ := path.Match(strings.TrimPrefix(pattern, "*."), host)
	whole, _ := path.Match(pattern, host)
	return apex || whole
}

// Network reads an address or a CIDR range.
func Network(pattern string) (netip.Prefix, bool) {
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

// HostPattern reports whether some host could match a pattern.
func HostPattern(pattern string) bool {
	pattern = strings.TrimSpace(pattern)
	_, isNetwork := Network(pattern)
	_, badGlob := path.Match(pattern, "")
	return isNetwork || badGlob == nil && validLabels(pattern, "*?[]^")
}

var builtInHosts = map[string]string{"api.openai.com": "openai", "api.anthropic.com": "anthropic", "generativelanguage.googleapis.com": "gemini"}

// Provider returns the built-in model provider that has a host, or "".
func Provider(host string) string { return builtInHosts[strings.ToLower(host)] }
