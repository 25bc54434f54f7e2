package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"sbx/internal/tiers/internal/cache"
	"sbx/internal/tiers/internal/cgroup"
	"sbx/internal/tiers/internal/launch"
)

// cgroupRecord lists a worker's cgroups in its folder, one path a line.
const cgroupRecord = "cgroups"

type system struct {
	// Cgroups is nil where they cannot be used.
	Cgroups   *cgroup.Parent
	noCgroups error
	Cache     *cache.Cache

	mu        sync.Mutex
	launchers []*launch.Launcher // the last is in use; any others have died
}

func (s *system) openSystem(dir string, config Config) {
	s.Cache = &cache.Cache{Dir: filepath.Join(config.DataDir, "cache"), Most: cmp.Or(config.CacheMB, DefaultCacheMB) << 20}
	if resolved, err := filepath.EvalSymlinks(s.Cache.Dir); err == nil { // which an operator may have put on another disk
		s.Cache.Dir = resolved
	}
	s.Cache.Sweep()
	if config.NoCgroups {
		s.noCgroups = errors.New("they are turned off")
		return
	}
	s.Cgroups, s.noCgroups = cgroup.Open(cgroupName(dir), func(dirs []string) error {
		return os.WriteFile(filepath.Join(dir, cgroupRecord), []byte(strings.Join(dirs, "\n")), 0o600)
	})
}

func cgroupName(dir string) string { return "sbx-" + filepath.Base(dir) }

// Limiter names what enforces limits, and says why if that is not cgroups.
func (s *system) Limiter() (name string, why error) {
	if s.Cgroups == nil {
		return "monitor", s.noCgroups
	}
	return fmt.Sprintf("cgroups v%d", s.Cgroups.Version()), nil
}

// SchedulesCPU reports whether the kernel can cap and weigh a sandbox's CPU rate.
func (s *system) SchedulesCPU() bool { return s.Cgroups != nil && s.Cgroups.HasCPU() }

// Fork forks a stub from the launcher, which is started on first use and again
// if something has killed it.
func (s *system) Fork(flags int) (*launch.Stub, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.launchers); n > 0 {
		if stub, err := s.launchers[n-1].Fork(flags); !errors.Is(err, launch.ErrGone) {
			return stub, err
		}
	}
	launcher, err := launch.Start()
	if err != nil {
		return nil, err
	}
	s.launchers = append(s.launchers, launcher)
	return launcher.Fork(flags)
}

func (s *system) closeSystem() error {
	var errs []error
	for _, launcher := range s.launchers {
		errs = append(errs, launcher.Close())
	}
	if s.Cgroups != nil {
		errs = append(errs, s.Cgroups.Close())
	}
	return errors.Join(errs...)
}

func sweepSystem(dir string) error {
	record, err := os.ReadFile(filepath.Join(dir, cgroupRecord))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var parents []string
	for path := range strings.SplitSeq(string(record), "\n") {
		if filepath.Base(path) == cgroupName(dir) { // a torn record names nothing of ours
			parents = append(parents, path)
		}
	}
	return cgroup.Sweep(parents)
}
