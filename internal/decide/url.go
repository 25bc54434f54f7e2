package decide

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"sbx/capability"
	"sbx/internal/match"
)

var usualPorts = map[string]string{"https": "443", "http": "80", "ftp": "21"}

// noPort is that of a URL whose scheme has no usual one. Only a rule without ports matches it.
const noPort = -1

// Reach decides on a connection to the host and port of a URL. Any text gets a
// verdict. It looks up no name, so it cannot know where one leads.
func Reach(c *capability.Capability, text string) Verdict {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" {
		return Verdict{Reason: "that is not a URL with a host, such as https://example.com"}
	}
	host, digits, port := strings.ToLower(u.Hostname()), u.Port(), noPort
	if digits == "" {
		digits = usualPorts[u.Scheme]
	}
	if digits != "" {
		if port, err = strconv.Atoi(digits); err != nil || port < 1 || port > 65535 {
			return Verdict{Reason: fmt.Sprintf("port %s is outside the valid range 1-65535", digits)}
		}
	}
	if c.Tier == capability.TierProcess {
		return Verdict{Allowed: true, Reason: "the process tier leaves a job the host's network"}
	}
	rule, verdict := Connect(c, host, port)
	_, denied := DeniesHost(c, host)
	_, named := Connect(c, host, AnyPort)
	switch provider := match.Provider(host); {
	case !denied && port == 443 && slices.Contains(c.ModelProviders, provider):
		return Verdict{Allowed: true, Reason: "model_providers has " + provider + ", so the worker answers for this host and carries only model calls"}
	case !verdict.Allowed && named.Allowed && port == noPort:
		verdict.Reason = "the rule for this host lists ports, and the URL names none"
	case !verdict.Allowed && !denied && strings.HasSuffix(host, "."):
		verdict.Reason += "; a worker drops the final dot of a name, so check it without one too"
	case !verdict.Allowed:
	case !SeesHost(c.Tier) && u.Scheme != "http" && u.Scheme != "https":
		return Verdict{Reason: fmt.Sprintf("the %s tier carries only HTTP and HTTPS", c.Tier)}
	case !isInternal(host):
		verdict.Reason += ", if that is or leads to a public address"
	case strings.ContainsAny(c.Egress[rule].Domain, "*?"):
		return Verdict{Reason: "a wildcard grants only public hosts, unless the operator opens the address with --allow-net"}
	default:
		verdict.Reason += ", but it is not public: the operator must open it with --allow-net"
	}
	return verdict
}

// isInternal knows the common kinds of host that are not public. A worker refuses rarer ones too.
func isInternal(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return !address.Unmap().IsGlobalUnicast() || address.IsPrivate()
	}
	return strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost")
}
