package proctree

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, on every architecture that sbx supports.
const tick = 10 * time.Millisecond

// descendants follows the kernel's lists of children, so its cost does not grow
// with the rest of the host.
func descendants(root, most int) []int {
	tree, listed := []int{root}, map[int]bool{root: true}
	for i := 0; i < len(tree) && len(tree) <= most; i++ {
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
	return tree[1:][:min(len(tree)-1, most)]
}

// HostTasks returns how many processes and threads the whole host has.
func HostTasks() (n int64) {
	text, _ := os.ReadFile("/proc/loadavg")
	_, total, _ := strings.Cut(string(text), "/")
	_, _ = fmt.Sscan(total, &n)
	return n
}

// CountTasks counts the processes and threads that /proc shows, and may stop once
// there are more than most.
func CountTasks(most int64) (n int64) {
	for _, name := range names("/proc") {
		if _, err := strconv.Atoi(name); err == nil && n <= most {
			n += int64(len(names("/proc/" + name + "/task")))
		}
	}
	return n
}

// liveThread returns an id under which /proc shows a process's memory and files.
// That is not its own once its first thread has exited.
func liveThread(pid int) int {
	if fields := statFields(pid); fields != nil && fields[0] == "Z" {
		for _, task := range names(fmt.Sprintf("/proc/%d/task", pid)) {
			if id, _ := strconv.Atoi(task); id != pid {
				return id
			}
		}
	}
	return pid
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

// Unlinked returns the bytes in files that the processes beneath root hold open
// and that no folder lists: those on a disk, and those in memory.
func Unlinked(root int) (onDisk, inMemory int64) {
	type inode struct{ dev, ino uint64 }
	counted := map[inode]bool{}
	for _, pid := range Descendants(root) {
		dir := fmt.Sprintf("/proc/%d/fd/", liveThread(pid))
		for _, fd := range names(dir) {
			var st unix.Stat_t
			if unix.Stat(dir+fd, &st) != nil || st.Nlink != 0 || st.Mode&unix.S_IFMT != unix.S_IFREG {
				continue
			}
			id := inode{st.Dev, st.Ino}
			if counted[id] {
				continue
			}
			if counted[id] = true; st.Dev == memoryDevice() {
				inMemory += st.Blocks * 512
			} else {
				onDisk += st.Blocks * 512
			}
		}
	}
	return onDisk, inMemory
}

// memoryDevice is the device number that memfd_create gives its files. Their
// names would not do, as a job can give those to any file.
var memoryDevice = sync.OnceValue(func() uint64 {
	var st unix.Stat_t
	if fd, err := unix.MemfdCreate("probe", unix.MFD_CLOEXEC); err == nil {
		_ = unix.Fstat(fd, &st) // zero is no device
		_ = unix.Close(fd)
	}
	return st.Dev
})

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
	return statOf(f), true
}

func statOf(f []string) stat {
	return stat{
		own:     time.Duration(number(f, fieldUser)+number(f, fieldSystem)) * tick,
		reaped:  time.Duration(number(f, fieldReapedUser)+number(f, fieldReapedSystem)) * tick,
		threads: number(f, fieldThreads),
	}
}

// statFields returns the fields after the process's name, which may hold anything.
func statFields(pid int) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := splitStat(text)
	if err != nil || len(fields) < fieldThreads {
		return nil
	}
	return fields
}

func splitStat(text []byte) []string {
	return strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
}

func number(fields []string, position int) int64 {
	n, _ := strconv.ParseInt(fields[position-3], 10, 64)
	return n
}

// memory splits a process's resident size into what it uses and the files that
// it maps, which the kernel can drop. With others to share pages with, it uses
// only its share of them; that costs more to read.
func memory(pid int, shared bool) (own, mapped int64) {
	pid = liveThread(pid)
	total := resident(pid)
	mapped, _ = sumFields(pid, "status", "RssFile:")
	if shared {
		if own, ok := sumFields(pid, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:"); ok {
			return own, mapped
		}
	}
	return max(total-mapped, 0), mapped
}

// sumFields adds up lines of a /proc file that give a size in kB, as bytes.
func sumFields(pid int, file string, keys ...string) (sum int64, found bool) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 && slices.Contains(keys, fields[0]) {
			n, _ := strconv.ParseInt(fields[1], 10, 64)
			sum, found = sum+n<<10, true
		}
	}
	return sum, found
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
