package container

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/conformance"
)

func TestConformance(t *testing.T) {
	runtimes := []string{"runc", "crun"}
	if testing.Short() { // root has crun in the end-to-end tests
		runtimes = runtimes[min(os.Geteuid(), 1):][:1]
	}
	for _, runtime := range runtimes {
		t.Run(runtime, func(t *testing.T) {
			open := func(h *host.Host) (tiers.Tier, error) { return New(h, runtime) }
			conformance.Run(t, conformance.Subject{Name: "container", New: open, Program: runtime})
		})
	}
}

func TestTheRuntimeHasNoMountOfOtherJobsOrOfTheHostsProcesses(t *testing.T) {
	open := func(h *host.Host) (tiers.Tier, error) { return New(h, "crun") }
	s := conformance.Open(t, conformance.Subject{Name: "container", New: open, Program: "crun"}, conformance.Setting{})
	s.Create(t, "", nil)
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	seen := 0
	for _, path := range tables {
		if table, _ := os.ReadFile(path); strings.Contains(string(table), " /rootfs/workspace ") && strings.Contains(string(table), filepath.Base(filepath.Dir(s.DataDir))) {
			if seen++; strings.Contains(string(table), " /proc/") {
				t.Errorf("it has:\n%s", table)
			}
		}
	}
	if seen == 0 {
		t.Error("found no runtime")
	}
}

func TestASandboxTakesNoKeyFromTheKernelsQuota(t *testing.T) {
	for _, runtime := range []string{"runc", "crun"} {
		t.Run(runtime, func(t *testing.T) {
			open := func(h *host.Host) (tiers.Tier, error) { return New(h, runtime) }
			s := conformance.Open(t, conformance.Subject{Name: "container", New: open, Program: runtime}, conformance.Setting{})
			s.Create(t, "", nil).Want("", `cat /proc/keys 2>/dev/null | grep -E 'keyring +(_ses\.)?sandbox:' || true`)
		})
	}
}
