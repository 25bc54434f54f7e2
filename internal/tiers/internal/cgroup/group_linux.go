package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sbx/capability"
)

const (
	cpuPeriod     = 100_000 // microseconds
	defaultWeight = 100
	mostPIDs      = 4 << 20 // the kernel's ceiling
)

// Group limits and measures the processes of one sandbox.
type Group struct {
	v2       bool
	dirs     map[string]folder // by controller
	distinct []folder
	// Doors are files to each of which a single-threaded process writes "0" to join.
	Doors []*os.File
}

// New makes a group with the limits on memory, processes and CPU rate and weight.
func (p *Parent) New(limits capability.Limits) (*Group, error) {
	g, name := &Group{v2: p.v2, dirs: map[string]folder{}}, strconv.FormatInt(p.next.Add(1), 10)
	for controller, dir := range p.dirs {
		f := folder{p.opened[dir], name, dir + "/" + name}
		if g.dirs[controller] = f; !slices.Contains(g.distinct, f) {
			g.distinct = append(g.distinct, f)
		}
	}
	if err := g.create(limits); err != nil {
		return nil, errors.Join(fmt.Errorf("make a cgroup: %w", err), g.Remove())
	}
	return g, nil
}

func (g *Group) create(limits capability.Limits) error {
	for _, dir := range g.distinct {
		if err := unix.Mkdirat(dir.at, dir.name, 0o755); err != nil {
			return dir.about("", err)
		}
		// A thread that moves only itself, through v1's tasks file, takes no
		// machine-wide lock. That saves milliseconds.
		fd, err := dir.open(g.pick("tasks", "cgroup.procs"), unix.O_WRONLY)
		if err != nil {
			return err
		}
		g.Doors = append(g.Doors, os.NewFile(uintptr(fd), dir.path))
	}
	return g.Limit(limits)
}

// Limit sets the limits. That on memory may only fall.
func (g *Group) Limit(limits capability.Limits) error {
	bytes := strconv.FormatInt(limits.MaxMemoryMB<<20, 10)
	if err := g.dirs[memory].write(g.pick("memory.limit_in_bytes", "memory.max"), bytes); err != nil {
		return err
	}
	// Without swap accounting the file is missing, and v1 relies on swappiness.
	err := g.dirs[memory].write(g.pick("memory.memsw.limit_in_bytes", "memory.swap.max"), g.pick(bytes, "0"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := g.dirs[pids].write("pids.max", strconv.FormatInt(min(limits.MaxPIDs, mostPIDs), 10)); err != nil {
		return err
	}
	if g.dirs[cpu].name == "" {
		return nil
	}
	return g.limitCPU(limits)
}

func (g *Group) limitCPU(limits capability.Limits) error {
	dir := g.dirs[cpu]
	if weight := limits.CPUShares; weight != defaultWeight {
		err := dir.write(g.pick("cpu.shares", "cpu.weight"), g.pick(fmt.Sprint(weight*1024/defaultWeight), fmt.Sprint(weight)))
		if err != nil {
			return err
		}
	}
	if limits.MaxCPUs == 0 {
		return nil
	}
	quota := int64(min(limits.MaxCPUs, 1<<16) * cpuPeriod)
	if g.v2 {
		return dir.write("cpu.max", fmt.Sprint(quota, cpuPeriod))
	}
	if err := dir.write("cpu.cfs_period_us", fmt.Sprint(cpuPeriod)); err != nil {
		return err
	}
	// v1 refuses a quota above an ancestor's, which is then the tighter cap.
	if err := dir.write("cpu.cfs_quota_us", fmt.Sprint(quota)); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

func (g *Group) pick(v1, v2 string) string {
	if g.v2 {
		return v2
	}
	return v1
}

// Stats are a group's counters.
type Stats struct {
	CPU time.Duration
	// PeakCharge is the most memory ever charged, file cache included. It is
	// zero on kernels that do not keep it.
	PeakCharge int64
	OOMKills   int64
	// HitLimit tells kills at the group's own limit from those of a host that
	// ran out of memory.
	HitLimit     bool
	ForksRefused int64
}

// Stats reads the counters.
func (g *Group) Stats() (Stats, error) {
	var r reader
	s := Stats{ForksRefused: r.field(g.dirs[pids], "pids.events", "max")}
	if g.v2 {
		s.CPU = time.Duration(r.field(g.dirs[cpuacct], "cpu.stat", "usage_usec")) * time.Microsecond
		s.OOMKills = r.field(g.dirs[memory], "memory.events", "oom_kill")
		s.HitLimit = s.OOMKills > 0 && r.field(g.dirs[memory], "memory.events", "oom") > 0
		s.PeakCharge = new(reader).field(g.dirs[memory], "memory.peak", "")
		return s, r.err
	}
	s.CPU = time.Duration(r.field(g.dirs[cpuacct], "cpuacct.usage", ""))
	s.OOMKills = r.field(g.dirs[memory], "memory.oom_control", "oom_kill")
	s.PeakCharge = r.field(g.dirs[memory], "memory.max_usage_in_bytes", "")
	if s.OOMKills > 0 { // v1 has no reliable count of its own; charges come in batches
		limit := r.field(g.dirs[memory], "memory.limit_in_bytes", "")
		s.HitLimit = s.PeakCharge >= limit-4<<20
	}
	return s, r.err
}

// Memory returns the bytes in use that the kernel cannot simply drop.
func (g *Group) Memory() (int64, error) {
	var r reader
	dir := g.dirs[memory]
	return r.field(dir, "memory.stat", g.pick("rss", "anon")) + r.field(dir, "memory.stat", "shmem"), r.err
}

// Remove deletes the group, whose processes must be gone.
func (g *Group) Remove() error {
	var errs []error
	for _, door := range g.Doors {
		errs = append(errs, door.Close())
	}
	for _, dir := range g.distinct {
		if unix.Unlinkat(dir.at, dir.name, unix.AT_REMOVEDIR) != nil {
			errs = append(errs, remove(dir.path))
		}
	}
	return errors.Join(errs...)
}
