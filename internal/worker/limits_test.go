package worker

import (
	"testing"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
)

func TestLimitsAreStrictAndCheckedInOrder(t *testing.T) {
	limits := capability.Limits{MaxCPUSeconds: 10, MaxMemoryMB: 256, MaxDiskMB: 8, MaxPIDs: 4}
	for _, c := range []struct {
		usage tiers.Usage
		want  string
	}{
		{tiers.Usage{CPU: 10 * time.Second, PeakMemory: 256 << 20, Disk: 8 << 20, Tasks: 4}, ""},
		{tiers.Usage{CPU: 12430 * time.Millisecond, PeakMemory: 300 << 20}, "cpu: CPU limit exceeded: 12.43s used, limit is 10.00s"},
		{tiers.Usage{PeakMemory: 300<<20 + 1<<19, Disk: 9 << 20}, "memory: Memory limit exceeded: 300.5 MiB used, limit is 256 MiB"},
		{tiers.Usage{PeakMemory: 256 << 20, OutOfMemory: true}, "memory: Memory limit exceeded: 256.0 MiB used, limit is 256 MiB"},
		{tiers.Usage{Disk: 9 << 20, Tasks: 5}, "disk: Disk limit exceeded: 9.0 MiB used, limit is 8 MiB"},
		{tiers.Usage{Tasks: 5}, "pids: Process limit exceeded: 5 processes and threads used, limit is 4"},
	} {
		got := ""
		if b := check(c.usage, limits); b != nil {
			got = string(b.limit) + ": " + b.message
		}
		if got != c.want {
			t.Errorf("%+v: got %q, want %q", c.usage, got, c.want)
		}
	}
}
