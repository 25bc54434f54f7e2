package process

import (
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/native"
	"sbx/tiers/internal/portable"
)

func create(h *host.Host, spec tiers.Spec, start string) (tiers.Sandbox, error) {
	config, err := native.Shared(h, spec, start)
	if err != nil {
		return nil, err
	}
	config.Loopback = portable.HostLoopback{}
	return native.New(config)
}
