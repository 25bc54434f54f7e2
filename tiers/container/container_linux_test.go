package container

import (
	"testing"

	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/conformance"
)

func TestConformance(t *testing.T) {
	for _, runtime := range []string{"runc", "crun"} {
		t.Run(runtime, func(t *testing.T) {
			open := func(h *host.Host) (tiers.Tier, error) { return New(h, runtime) }
			conformance.Run(t, conformance.Subject{Name: "container", New: open, Program: runtime})
		})
	}
}
