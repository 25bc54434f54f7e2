// Package cgroup limits and measures process trees with cgroups v1 or v2. It
// makes groups only beneath the calling process's own.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Controllers. v2 has no cpuacct; there it stands for cpu.stat, which every group has.
const (
	memory  = "memory"
	pids    = "pids"
	cpu     = "cpu"
	cpuacct = "cpuacct"
)

const (
	// leafName is the v2 group, inside a parent, that the worker itself moves to.
	leafName   = "worker"
	disableAll = "-memory -pids -cpu"
)

// dirs maps each usable controller to a folder. Several may share one.
type dirs map[string]string

func (d dirs) child(name string) dirs {
	child := dirs{}
	for controller, dir := range d {
		child[controller] = filepath.Join(dir, name)
	}
	return child
}

func (d dirs) distinct() []string { return slices.Compact(slices.Sorted(maps.Values(d))) }

// Parent is the group that holds the groups of one worker's sandboxes.
type Parent struct {
	v2     bool
	dirs   dirs
	opened map[string]int // descriptors of those, by path
	next   atomic.Int64
	// leaf is where this process went to let its own v2 group have children.
	leaf string
}

// Open makes a parent group. Before it makes a folder it passes the path to
// record, so that Sweep can find it after a crash. An error means that this
// process cannot use cgroups, and says why.
func Open(name string, record func(dirs []string) error) (*Parent, error) {
	own, v2, err := ownGroups()
	if err != nil {
		return nil, err
	}
	p := &Parent{v2: v2, dirs: own.child(name), opened: map[string]int{}}
	if err := record(p.dirs.distinct()); err != nil {
		return nil, err
	}
	if v2 {
		err = p.openV2(own[memory])
	} else {
		err = p.openV1()
	}
	for _, dir := range p.dirs.distinct() {
		var fd int
		if err == nil {
			fd, err = folderAt(dir).open(".", unix.O_PATH)
		}
		if err == nil {
			p.opened[dir] = fd
		}
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Version returns 1 or 2.
func (p *Parent) Version() int {
	if p.v2 {
		return 2
	}
	return 1
}

// HasCPU reports whether groups can cap and weigh CPU use.
func (p *Parent) HasCPU() bool { return p.dirs[cpu] != "" }

func (p *Parent) openV1() error {
	for _, controller := range []string{memory, pids, cpuacct, cpu} {
		dir := p.dirs[controller]
		if dir == "" {
			continue
		}
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			if controller != cpu {
				return err
			}
			delete(p.dirs, cpu)
		}
	}
	// Groups inherit both. With the killer off, a job at its limit would hang.
	return errors.Join(write(p.dirs[memory], "memory.oom_control", "0"), write(p.dirs[memory], "memory.swappiness", "0"))
}

func (p *Parent) openV2(own string) error {
	offered, err := read(own, "cgroup.controllers")
	if err != nil {
		return err
	}
	enable := "+memory +pids +cpu"
	for _, controller := range []string{memory, pids, cpu} {
		if slices.Contains(strings.Fields(offered), controller) {
			continue
		}
		if controller != cpu {
			return fmt.Errorf("the %s controller is not delegated to %s", controller, own)
		}
		enable = "+memory +pids"
		delete(p.dirs, cpu)
	}
	dir := p.dirs[memory]
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	// Only the root group may hold processes and pass controllers on as well. Any
	// other has a cgroup.type, and this process must first move out of it.
	if _, err := os.Stat(filepath.Join(own, "cgroup.type")); err == nil {
		if members, _ := read(own, "cgroup.procs"); len(strings.Fields(members)) != 1 {
			return fmt.Errorf("the cgroup %s is shared with other processes", own)
		}
		if err := checkDelegated(own); err != nil {
			return err
		}
		leaf := filepath.Join(dir, leafName)
		if err := errors.Join(os.Mkdir(leaf, 0o755), write(leaf, "cgroup.procs", "0")); err != nil {
			return err
		}
		p.leaf = leaf
	}
	return errors.Join(write(own, "cgroup.subtree_control", enable), write(dir, "cgroup.subtree_control", enable))
}

// Close removes the parent. Its groups and the launcher must be gone.
func (p *Parent) Close() error {
	for _, fd := range p.opened {
		_ = unix.Close(fd)
	}
	clear(p.opened)
	if p.leaf != "" {
		dir := filepath.Dir(p.leaf)
		own := filepath.Dir(dir)
		err := errors.Join(write(dir, "cgroup.subtree_control", disableAll),
			write(own, "cgroup.subtree_control", disableAll), write(own, "cgroup.procs", "0"))
		if err != nil {
			return err
		}
	}
	return Sweep(p.dirs.distinct())
}

// Sweep removes parent groups and the groups in them. It waits a little for
// processes that are dying, and kills none.
func Sweep(parents []string) error {
	var errs []error
	for _, parent := range parents {
		errs = append(errs, sweep(parent))
	}
	return errors.Join(errs...)
}

func sweep(parent string) error {
	groups := children(parent)
	var errs []error
	for _, name := range groups {
		errs = append(errs, remove(filepath.Join(parent, name)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if slices.Contains(groups, leafName) {
		reopen(parent)
	}
	return remove(parent)
}

// reopen lets processes into the v2 group that a dead worker moved out of, which
// admits none while it passes controllers on. It leaves them on if another group
// may rely on them. A failure is no reason to keep the parent.
func reopen(parent string) {
	if own := filepath.Dir(parent); len(children(own)) == 1 {
		_ = write(parent, "cgroup.subtree_control", disableAll)
		_ = write(own, "cgroup.subtree_control", disableAll)
	}
}

func children(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

func remove(dir string) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := unix.Rmdir(dir)
		if err == nil || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || pause > 2*time.Second {
			if _, statErr := os.Stat(dir); statErr != nil {
				return nil // a read-only hierarchy, where it was never made
			}
			return &fs.PathError{Op: "remove cgroup", Path: dir, Err: err}
		}
		time.Sleep(pause)
	}
}

// ownGroups finds this process's groups, in whichever version holds the memory
// controller.
func ownGroups() (own dirs, v2 bool, err error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, false, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, false, err
	}
	return locate(string(membership), mounts)
}

func locate(membership string, mounts []*mountinfo.Info) (own dirs, v2 bool, err error) {
	paths := map[string]string{} // by controller; "" is v2
	for line := range strings.Lines(membership) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				paths[controller] = fields[2]
			}
		}
	}
	_, v1 := paths[memory]
	own = dirs{}
	for _, controller := range []string{memory, pids, cpuacct, cpu} {
		for _, m := range mounts {
			path := paths[""]
			if v1 {
				path = paths[controller]
			}
			holds := !v1 && m.FSType == "cgroup2" || v1 && slices.Contains(strings.Split(m.VFSOptions, ","), controller)
			if rel, ok := beneath(m.Root, path); holds && ok {
				own[controller] = filepath.Join(m.Mountpoint, rel)
			}
		}
		if own[controller] == "" && controller != cpu {
			return nil, false, fmt.Errorf("the %s controller is not mounted", controller)
		}
	}
	return own, !v1, nil
}

// beneath returns where a group is within a mount. The kernel writes "/.." for
// what lies above the cgroup namespace, so neither path may be cleaned first.
func beneath(root, group string) (rel string, ok bool) {
	rel, ok = strings.CutPrefix(group+"/", strings.TrimSuffix(root, "/")+"/")
	return rel, ok && group != "" && filepath.IsLocal("./"+rel)
}
