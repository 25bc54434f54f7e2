package process

import (
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/native"
	"sbx/internal/tiers/internal/portable"
)

func create(h *host.Host, spec tiers.Spec, start string) (tiers.Sandbox, error) {
	config, err := native.Shared(h, spec, start)
	if err != nil {
		return nil, err
	}
	config.Loopback = portable.HostLoopback{}
	return native.New(config)
}
