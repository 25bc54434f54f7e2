package azure

import (
	"fmt"
	"slices"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/service"
)

const (
	// What the kernel, the service and the keeper need beside a job's limits.
	spareMemoryMB, spareDiskMB = 256, 4000
	// These end the cost of a sandbox whose worker never comes back.
	suspendSeconds, deleteSeconds = 300, 600
)

// A size is one that the service documents.
type size struct {
	cpus             float64
	memoryMB, diskMB int64
}

// requestFor returns what to ask of the service, less the labels, or a *tiers.Refusal.
func requestFor(spec tiers.Spec, disk string) (request service.Request, _ error) {
	c := spec.Capability
	if err := decide.Refusal(c.WithTier(capability.TierAzure)); err != nil {
		refusal := &tiers.Refusal{Reason: err.Error()}
		if hinted, ok := err.(interface{ ErrorHint() string }); ok {
			refusal.Hint = hinted.ErrorHint()
		}
		return request, refusal
	}
	s, err := sizeFor(c.Limits)
	if err != nil {
		return request, err
	}
	request.Source.Disk.Name, request.Source.Disk.Public = disk, true
	request.Resources = service.Resources{CPU: fmt.Sprint(1000*s.cpus, "m"), Memory: fmt.Sprint(s.memoryMB, "Mi")}
	request.Lifecycle.Suspend = service.AutoSuspend{Enabled: true, Seconds: suspendSeconds, Mode: "Disk"}
	request.Lifecycle.Delete = service.AutoDelete{Enabled: true, Seconds: deleteSeconds}
	request.Egress, err = policyFor(c)
	return request, err
}

// sizeFor returns the largest size within max_cpus. Without that, it is the smallest that has a core and room for the job.
func sizeFor(limits capability.Limits) (size, error) {
	sizes := []size{{2, 4096, 40_000}, {1, 2048, 20_000}, {0.5, 1024, 20_000}, {0.25, 512, 20_000}}
	i := slices.IndexFunc(sizes, func(s size) bool { return limits.MaxCPUs == 0 || s.cpus <= limits.MaxCPUs })
	if i < 0 {
		return size{}, &tiers.Refusal{
			Reason: fmt.Sprintf("resource_limits.max_cpus: the azure tier cannot enforce %g; its smallest sandbox has 0.25", limits.MaxCPUs),
			Hint:   "raise max_cpus, or use the seccomp tier",
		}
	}
	if limits.MaxCPUs == 0 && sizes[1].holds(limits) == nil && sizes[1].room(limits) == limits.MaxMemoryMB {
		i = 1
	}
	return sizes[i], sizes[i].holds(limits)
}

// room returns the memory that a job can use. A limit may be the whole size, as policies
// written for the service give it, and then includes what the system needs.
func (s size) room(limits capability.Limits) int64 {
	return min(limits.MaxMemoryMB, s.memoryMB-spareMemoryMB)
}

func (s size) holds(limits capability.Limits) error {
	for _, limit := range []struct {
		key         string
		asked, most int64
	}{
		{"max_memory_mb", limits.MaxMemoryMB, s.memoryMB},
		{"max_disk_mb", limits.MaxDiskMB, s.diskMB - spareDiskMB},
	} {
		if limit.asked > limit.most {
			return &tiers.Refusal{
				Reason: fmt.Sprintf("resource_limits.%s: the azure tier cannot give %d MiB; its sandbox with %g CPUs has room for %d", limit.key, limit.asked, s.cpus, limit.most),
				Hint:   "lower " + limit.key + ", or raise max_cpus if it is under 2",
			}
		}
	}
	return nil
}
