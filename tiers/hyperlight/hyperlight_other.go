//go:build !linux

package hyperlight

import (
	"context"
	"errors"

	"sbx/tiers"
	"sbx/tiers/host"
)

// New returns the tier, which needs Linux.
func New(context.Context, *host.Host, Config) (tiers.Tier, error) {
	return nil, errors.New("it needs Linux")
}
