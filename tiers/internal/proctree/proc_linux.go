package proctree

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, on every architecture that sbx supports.
const tick = 10 * time.Millisecond

// Descendants lists the processes beneath root, parents before children. It
// follows the kernel's lists of children, so its cost does not grow with the
// rest of the host.
func Descendants(root int) []int {
	tree, listed := []int{root}, map[int]bool{root: true}
	for i := 0; i < len(tree); i++ {
		tasks := fmt.Sprintf("/proc/%d/task/", tree[i])
		for _, task := range names(tasks) {
			children, _ := os.ReadFile(tasks + task + "/children")
			for field := range strings.FieldsSeq(string(children)) {
				if pid, err := strconv.Atoi(field); err == nil && !listed[pid] {
					tree, listed[pid] = append(tree, pid), true
				}
			}
		}
	}
	return tree[1:]
}

// Within reports whether a process or thread descends from root.
func Within(root, pid int) bool {
	for pid > 1 {
		fields := statFields(pid)
		if fields == nil {
			return false
		}
		if pid = int(number(fields, fieldParent)); pid == root {
			return true
		}
	}
	return false
}

// Group returns the process group of a process or thread, or zero.
func Group(pid int) int {
	if fields := statFields(pid); fields != nil {
		return int(number(fields, fieldGroup))
	}
	return 0
}

// Unlinked returns the bytes in files that the processes hold open and that no
// folder lists.
func Unlinked(pids []int) (total int64) {
	type inode struct{ dev, ino uint64 }
	counted := map[inode]bool{}
	for _, pid := range pids {
		dir := fmt.Sprintf("/proc/%d/fd/", pid)
		for _, fd := range names(dir) {
			var st unix.Stat_t
			if unix.Stat(dir+fd, &st) != nil || st.Nlink != 0 || st.Mode&unix.S_IFMT != unix.S_IFREG {
				continue
			}
			if id := (inode{st.Dev, st.Ino}); !counted[id] {
				counted[id] = true
				total += st.Blocks * 512
			}
		}
	}
	return total
}

// Positions in /proc/PID/stat, counted from 1 as proc(5) does.
const (
	fieldParent, fieldGroup            = 4, 5
	fieldUser, fieldSystem             = 14, 15
	fieldReapedUser, fieldReapedSystem = 16, 17
	fieldThreads                       = 20
)

// inspect reads /proc itself because gopsutil leaves out the time of reaped children.
func inspect(pid int) (stat, bool) {
	f := statFields(pid)
	if f == nil {
		return stat{}, false
	}
	return stat{
		own:     time.Duration(number(f, fieldUser)+number(f, fieldSystem)) * tick,
		reaped:  time.Duration(number(f, fieldReapedUser)+number(f, fieldReapedSystem)) * tick,
		threads: number(f, fieldThreads),
	}, true
}

// statFields returns the fields after the process's name, which may hold anything.
func statFields(pid int) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if err != nil || len(fields) < fieldThreads {
		return nil
	}
	return fields
}

func number(fields []string, position int) int64 {
	n, _ := strconv.ParseInt(fields[position-3], 10, 64)
	return n
}

// memory returns a process's share of the pages that it maps. A lone process
// has nobody to share with, and its resident size is much cheaper to read.
func memory(p *process.Process, shared bool) int64 {
	if shared {
		if maps, err := p.MemoryMaps(true); err == nil && len(*maps) == 1 && (*maps)[0].Pss > 0 {
			return int64((*maps)[0].Pss) << 10
		}
	}
	return resident(p)
}

func names(dir string) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	list, _ := f.Readdirnames(-1)
	return list
}
