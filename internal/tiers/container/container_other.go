//go:build !linux

package container

import (
	"errors"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

// New returns the tier, which needs Linux.
func New(*host.Host, string) (tiers.Tier, error) { return nil, errors.New("it needs Linux") }

// Remedy says what would make the tier work on this machine.
func Remedy() string { return "run sbx on Linux, or in a Linux virtual machine" }
