//go:build unix

package portable

import (
	"context"
	"testing"

	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/conformance"
)

type tier struct{ host *host.Host }

func (tier) Name() capability.Tier { return capability.TierProcess }

func (tier) Close() error { return nil }

func (t tier) Create(_ context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	return New(t.host, spec.Capability.Limits, "")
}

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{New: func(h *host.Host) (tiers.Tier, error) { return tier{h}, nil }})
}
