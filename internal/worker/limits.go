package worker

import (
	"fmt"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/jobs"
)

const mebibyte = 1 << 20

// A breach is a limit that was passed.
type breach struct {
	limit   jobs.Limit // empty for the wall clock
	message string
}

// check returns the first limit that usage is over. Exactly at a limit is within it.
func check(usage tiers.Usage, limits capability.Limits) *breach {
	switch {
	case usage.CPU.Seconds() > limits.MaxCPUSeconds:
		return &breach{jobs.LimitCPU, fmt.Sprintf("CPU limit exceeded: %.2fs used, limit is %.2fs", usage.CPU.Seconds(), limits.MaxCPUSeconds)}
	case usage.OutOfMemory || usage.PeakMemory > limits.MaxMemoryMB*mebibyte:
		return memoryBreach(usage.PeakMemory, limits)
	case usage.Disk > limits.MaxDiskMB*mebibyte:
		return diskBreach(usage.Disk, limits)
	case usage.Tasks > limits.MaxPIDs:
		return &breach{jobs.LimitPIDs, fmt.Sprintf("Process limit exceeded: %d processes and threads used, limit is %d", usage.Tasks, limits.MaxPIDs)}
	}
	return nil
}

func timeoutBreach(limits capability.Limits) *breach {
	return &breach{message: fmt.Sprintf("wall-clock timeout of %ss exceeded", seconds(limits.TimeoutSeconds))}
}

func memoryBreach(used int64, limits capability.Limits) *breach {
	return &breach{jobs.LimitMemory, fmt.Sprintf("Memory limit exceeded: %.1f MiB used, limit is %d MiB", float64(used)/mebibyte, limits.MaxMemoryMB)}
}

func diskBreach(used int64, limits capability.Limits) *breach {
	return &breach{jobs.LimitDisk, fmt.Sprintf("Disk limit exceeded: %.1f MiB used, limit is %d MiB", float64(used)/mebibyte, limits.MaxDiskMB)}
}

// seconds writes a limit with one decimal, or more if it has them.
func seconds(s float64) string {
	if s == round(s, 1) {
		return fmt.Sprintf("%.1f", s)
	}
	return fmt.Sprint(s)
}
