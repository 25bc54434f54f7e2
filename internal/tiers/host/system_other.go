//go:build !linux

package host

import "errors"

type system struct{}

func (*system) openSystem(string, Config) {}

func (*system) closeSystem() error { return nil }

// Limiter names what enforces limits, and says why if that is not cgroups.
func (*system) Limiter() (name string, why error) {
	return "monitor", errors.New("only Linux has them")
}

func sweepSystem(string) error { return nil }

// SchedulesCPU reports whether the kernel can cap and weigh a sandbox's CPU rate.
func (*system) SchedulesCPU() bool { return false }
