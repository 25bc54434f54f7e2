// Package testbed holds what the tests of several packages share: which tiers must
// work, how long to wait, and images and a registry to pull them from.
package testbed

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// Lacking skips a test because a tier does not work here. If SBX_TEST_TIERS
// names that tier, it fails the test.
func Lacking(t testing.TB, tier string, why any) {
	t.Helper()
	if slices.Contains(strings.Fields(os.Getenv("SBX_TEST_TIERS")), tier) {
		t.Fatalf("SBX_TEST_TIERS requires the %s tier, and this machine cannot run it: %v", tier, why)
	}
	t.Skipf("this machine cannot run the %s tier: %v", tier, why)
}

// Without skips a test that needs something that this machine lacks, or under CI fails it.
func Without(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Slow reports whether the tests run in an emulated machine.
func Slow() bool { return os.Getenv("SBX_TEST_SLOW") != "" }

// Patience stretches the bound of a wait for a machine that is emulated.
func Patience(d time.Duration) time.Duration {
	if Slow() {
		return 10 * d
	}
	return d
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
