//go:build unix

package portable

import (
	"context"
	"testing"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/conformance"
)

type tier struct{ host *host.Host }

func (tier) Name() capability.Tier { return capability.TierProcess }

func (tier) Close() error { return nil }

func (t tier) Create(_ context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	return New(t.host, spec, "")
}

func TestConformance(t *testing.T) {
	subject := conformance.Subject{Name: capability.TierProcess, New: func(h *host.Host) (tiers.Tier, error) { return tier{h}, nil }}
	// These take what only Linux offers, such as following a process whose parent has ended.
	conformance.RunBasics(t, subject, "Kill finds a detached process", "only the standard streams are open",
		"CPU time covers short-lived children", "processes are capped or counted", "no file grows far past the disk limit",
		"disk covers a deleted file that is still open", "disk covers a locked folder while the job runs")
}
