//go:build !linux

package process

import (
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/portable"
)

func create(h *host.Host, spec tiers.Spec, start string) (tiers.Sandbox, error) {
	return portable.New(h, spec, start)
}
