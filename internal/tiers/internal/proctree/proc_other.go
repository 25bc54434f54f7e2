//go:build !linux

package proctree

import (
	"time"

	"github.com/shirou/gopsutil/v3/process"
)

func descendants(root, most int) []int {
	pids, _ := process.Pids()
	children := map[int][]int{}
	for _, pid := range pids {
		if parent, err := (&process.Process{Pid: pid}).Ppid(); err == nil {
			children[int(parent)] = append(children[int(parent)], int(pid))
		}
	}
	tree := []int{root}
	for i := 0; i < len(tree) && len(tree) <= most; i++ {
		tree = append(tree, children[tree[i]]...)
		delete(children, tree[i])
	}
	return tree[1:]
}

func inspect(pid int) (stat, bool) {
	p := &process.Process{Pid: int32(pid)}
	times, err := p.Times()
	if err != nil {
		return stat{}, false
	}
	threads, _ := p.NumThreads()
	return stat{own: time.Duration((times.User + times.System) * float64(time.Second)), threads: max(int64(threads), 1)}, true
}

func memory(pid int, _ bool) (own, mapped int64) { return resident(pid), 0 }
