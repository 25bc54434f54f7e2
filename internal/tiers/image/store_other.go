//go:build !linux

package image

import (
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

// New returns nil: only Linux has a tier that runs images.
func New(*host.Host, Config) tiers.Images { return nil }
