//go:build !linux

package host

import "errors"

type system struct{}

func (*system) open(string, Config) {}

func (*system) close() error { return nil }

// Limiter names what enforces limits, and says why if that is not cgroups.
func (*system) Limiter() (name string, why error) {
	return "monitor", errors.New("only Linux has them")
}

func sweepSystem(string) error { return nil }
