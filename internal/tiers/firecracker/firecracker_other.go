//go:build !linux

package firecracker

import (
	"context"
	"errors"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

var errNoLinux = errors.New("it needs Linux")

// New returns the tier, which needs Linux.
func New(context.Context, *host.Host, time.Duration) (tiers.Tier, error) { return nil, errNoLinux }

// Prepare needs Linux.
func Prepare(context.Context, *host.Host, Options) error { return errNoLinux }

// Booted reports whether a guest came up the last time that one was booted here.
func Booted(*host.Host) bool { return false }
