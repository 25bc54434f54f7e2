package firecracker

import (
	"testing"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/conformance"
)

func subject(t *testing.T) conformance.Subject {
	return conformance.Subject{
		Name: "firecracker", Program: "firecracker",
		New: func(h *host.Host) (tiers.Tier, error) {
			return New(t.Context(), h, testbed.Patience(DefaultBootTimeout))
		},
		Prepare: func(h *host.Host, image *tiers.Image) error {
			return Prepare(t.Context(), h, Options{Image: image, Step: func(text string) { t.Log(text) }})
		},
	}
}

func TestConformance(t *testing.T) { conformance.Run(t, subject(t)) }
