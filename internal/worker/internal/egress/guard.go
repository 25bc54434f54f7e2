package egress

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// special holds the ranges that are not the public internet, from IANA's
// registries of special-purpose addresses, and Azure's platform address.
var special = sync.OnceValue(func() (ranges []netip.Prefix) {
	for text := range strings.FieldsSeq(`
		0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
		192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
		::/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20 4000::/2 8000::/1`) {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

// permitted reports whether a job may be connected to an address: one that the
// operator allows, or a public one that is not among the worker's own.
func permitted(address netip.Addr, allowed []netip.Prefix, own []netip.Addr) bool {
	if !address.IsValid() {
		return false
	}
	address = address.Unmap().WithZone("")
	within := func(ranges []netip.Prefix) bool {
		return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) })
	}
	if within(allowed) {
		return true
	}
	address = destination(address)
	return !within(special()) && !slices.Contains(own, address)
}

// destination returns the IPv4 address that one of NAT64's stands for, and any other as it is.
func destination(address netip.Addr) netip.Addr {
	if bytes := address.As16(); [12]byte(bytes[:12]) == [12]byte{1: 0x64, 2: 0xff, 3: 0x9b} {
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return address
}
