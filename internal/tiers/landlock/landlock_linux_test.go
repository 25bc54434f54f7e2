package landlock

import (
	"fmt"
	"testing"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/conformance"
)

// Debian 12 has version 2 and Ubuntu 24.04 version 4, where the filter and the
// supervisor do what later versions of Landlock do themselves.
func TestConformance(t *testing.T) {
	for _, version := range []abi{abiRefer, newestABI} {
		t.Run(fmt.Sprint("abi", version), func(t *testing.T) {
			open := func(h *host.Host) (tiers.Tier, error) { return newAtMost(h, version) }
			conformance.Run(t, conformance.Subject{Name: "landlock", New: open})
		})
	}
}

func TestOnlyStreamPairsOfSocketsExist(t *testing.T) {
	b := conformance.Open(t, conformance.Subject{Name: "landlock", New: New}, conformance.Setting{}).Create(t, "", nil)
	b.Want("", `perl -MSocket -e 'socketpair A, B, AF_UNIX, SOCK_STREAM, 0 or exit 1'`)
	for _, call := range []string{
		"socketpair A, B, AF_UNIX, SOCK_DGRAM, 0", "socket S, AF_UNIX, SOCK_STREAM, 0",
		"socket S, AF_INET, SOCK_STREAM, 0", "socket S, AF_INET, SOCK_DGRAM, 0",
	} {
		b.Refuses(`perl -MSocket -e "$1 or exit 1"`, call)
	}
}
