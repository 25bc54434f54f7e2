package process

import (
	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/native"
	"sbx/tiers/internal/portable"
)

func create(h *host.Host, limits capability.Limits, start string) (tiers.Sandbox, error) {
	config, err := native.Shared(h, limits, start)
	if err != nil {
		return nil, err
	}
	config.Loopback = portable.HostLoopback{}
	return native.New(config)
}
