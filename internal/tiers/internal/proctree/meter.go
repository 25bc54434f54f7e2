// Package proctree measures a process tree by polling, for hosts where no
// cgroup can.
package proctree

import (
	"math"
	"time"

	"github.com/shirou/gopsutil/v3/process"
)

// stat is what one process has used.
type stat struct {
	own, reaped time.Duration // CPU time: its own, and that of children it waited for
	threads     int64
}

// A Meter follows one tree. It is not safe for concurrent use.
type Meter struct {
	root        int
	includeRoot bool
	seen        map[int]time.Duration
	departed    time.Duration
	cpu         time.Duration
}

// Sample is one look at a tree.
type Sample struct {
	CPU    time.Duration // never falls
	Memory int64         // bytes, less mapped files; a page that processes share counts once
	Mapped int64         // the most bytes of files that one process has resident
	Tasks  int64         // processes and threads
	Pids   []int
}

// NewMeter follows the descendants of root, and root itself if includeRoot is set.
func NewMeter(root int, includeRoot bool) *Meter {
	return &Meter{root: root, includeRoot: includeRoot}
}

// Sample measures the tree, or the first most descendants. Processes that end
// meanwhile are left out.
func (m *Meter) Sample(most int) Sample {
	s := Sample{Pids: descendants(m.root, most)}
	s.Tasks = int64(len(s.Pids))
	// CPU time is summed in two ways, each of which can only fall short. The
	// kernel's sums miss children that nobody waited for; ours miss those that
	// came and went between two looks.
	var byKernel, bySight time.Duration
	if m.includeRoot {
		s.Pids, s.Tasks = append([]int{m.root}, s.Pids...), s.Tasks+1
	} else if st, ok := inspect(m.root); ok {
		byKernel = st.reaped
	}
	seen := make(map[int]time.Duration, len(s.Pids))
	for _, pid := range s.Pids { // parents first, so none is counted twice
		st, ok := inspect(pid)
		if !ok {
			continue
		}
		seen[pid] = st.own
		byKernel += st.own + st.reaped
		bySight += st.own
		s.Tasks += max(st.threads-1, 0)
		if len(s.Pids) < most {
			own, mapped := memory(pid, len(s.Pids) > 1)
			s.Memory, s.Mapped = s.Memory+own, max(s.Mapped, mapped)
		}
	}
	for pid, own := range m.seen {
		if _, alive := seen[pid]; !alive && !exists(pid) {
			m.departed += own
		}
	}
	m.seen, m.cpu = seen, max(m.cpu, byKernel, bySight+m.departed)
	s.CPU = m.cpu
	return s
}

// CPU returns the CPU time at the last sample.
func (m *Meter) CPU() time.Duration { return m.cpu }

func exists(pid int) bool {
	_, ok := inspect(pid)
	return ok
}

// Descendants lists the processes beneath root, parents before children.
func Descendants(root int) []int { return descendants(root, math.MaxInt) }

func resident(pid int) int64 {
	info, err := (&process.Process{Pid: int32(pid)}).MemoryInfo()
	if err != nil {
		return 0
	}
	return int64(info.RSS)
}
