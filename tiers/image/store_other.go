//go:build !linux

package image

import (
	"sbx/tiers"
	"sbx/tiers/host"
)

// New returns nil: only Linux has a tier that runs images.
func New(*host.Host, Config) tiers.Images { return nil }
