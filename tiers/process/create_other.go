//go:build !linux

package process

import (
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/portable"
)

func create(h *host.Host, spec tiers.Spec, start string) (tiers.Sandbox, error) {
	return portable.New(h, spec, start)
}
