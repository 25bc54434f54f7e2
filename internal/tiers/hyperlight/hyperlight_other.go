//go:build !linux

package hyperlight

import (
	"context"
	"errors"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

// New returns the tier, which needs Linux.
func New(context.Context, *host.Host, Config, time.Duration) (tiers.Tier, error) {
	return nil, errors.New("it needs Linux")
}
