//go:build !linux

package process

import (
	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/portable"
)

func create(h *host.Host, limits capability.Limits, start string) (tiers.Sandbox, error) {
	return portable.New(h, limits, start)
}
