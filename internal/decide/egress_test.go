package decide

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestConnect(t *testing.T) {
	c := parse(t, `
network_egress_rules:
- {domain: API.example.com, ports: [443]}
- {domain: "*.example.org"}
- {domain: "cdn-*.example.net", ports: [8443]}
- {domain: 198.51.100.0/24}
- {domain: "*", ports: [22]}
denied_hosts: ["*.bad.example.org", evil.test., 198.51.100.7, "2001:db8::/32"]
`)
	const none = -1
	for target, want := range map[string]int{
		"api.example.com 443": 0, "API.Example.COM 443": 0, "api.example.com 0": 0, "api.example.com 80": none, "a.api.example.com 443": none,
		"api.example.com. 443": none, "api.example.com.evil.test 443": none,
		"example.org 1": 1, "a.b.example.org 65535": 1, "nexample.org 80": none,
		"cdn-1.eu.example.net 8443": 2, "cdn.example.net 8443": none,
		"198.51.100.8 80": 3, "::ffff:198.51.100.8 80": 3, "198.51.101.8 80": none,
		"anything.test 22": 4, "2001:4::1 22": 4,

		"bad.example.org 80": none, "x.BAD.example.org 22": none, "evil.test 22": none, "evil.test. 22": none,
		"198.51.100.7 80": none, "::ffff:198.51.100.7 22": none, "2001:DB8:0::1 22": none,
		"a/b.example.org 80": none, "a@b.example.org 80": none, "a..example.org 80": none, "\u212a.example.org 80": none, "fe80::1%eth0 22": none,
	} {
		var host string
		var port int
		_, _ = fmt.Sscan(target, &host, &port)
		if got, verdict := Connect(c, host, port); got != want || verdict.Allowed != (want != none) || verdict.Reason == "" {
			t.Errorf("%s: got rule %d and %+v, want rule %d", target, got, verdict, want)
		}
	}
	if got := fmt.Sprint(DirectPorts(c, "api.example.com"), DirectPorts(c, "example.org")); got != "[22 443] [22 80 443]" {
		t.Errorf("direct ports: %s", got)
	}
	if pattern, _ := DeniesAddress(c, netip.MustParseAddr("2001:db8::5")); pattern != "2001:db8::/32" {
		t.Errorf("an address is denied by %q", pattern)
	}
}
