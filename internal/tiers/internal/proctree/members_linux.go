package proctree

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const fieldStart, fieldResident = 22, 24

// A Member is a process of a tree.
type Member struct {
	Pid      int
	Threads  int64 // zero once it has ended
	Resident int64 // bytes

	started     string
	own, reaped time.Duration
}

// Members lists, from an open /proc, the descendants of root and, unless mark is
// empty, the processes that have it for their oom_score_adj.
func Members(proc *os.File, root int, mark string) (members []Member) {
	entries, _ := proc.Readdirnames(-1)
	dir, buffer := int(proc.Fd()), make([]byte, 1024)
	read := func(name string) []byte {
		fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil
		}
		defer unix.Close(fd)
		n, _ := unix.Read(fd, buffer)
		return buffer[:max(n, 0)]
	}
	children := map[int][]Member{}
	for _, name := range entries {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		f := splitStat(read(name + "/stat"))
		if len(f) < fieldResident {
			continue
		}
		st := statOf(f)
		m := Member{pid, st.threads, number(f, fieldResident) * int64(os.Getpagesize()), f[fieldStart-3], st.own, st.reaped}
		if f[0] == "Z" {
			m.Threads = max(m.Threads-1, 0)
		}
		parent := int(number(f, fieldParent))
		if mark != "" && strings.TrimSpace(string(read(name+"/oom_score_adj"))) == mark {
			parent = root
		}
		children[parent] = append(children[parent], m)
	}
	members = children[root]
	delete(children, root)
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].Pid]...)
		delete(children, members[i].Pid)
	}
	return members
}

// A Tally follows the CPU time of a tree, in the two ways that a Meter does.
type Tally struct {
	seen            map[life]time.Duration
	departed, total time.Duration
}

// A life tells apart the processes that have had one id.
type life struct {
	pid     int
	started string
}

// Add takes in a look at a tree, and the time of those that its root had reaped
// before. It returns the total, which never falls.
func (t *Tally) Add(reaped time.Duration, members []Member) time.Duration {
	var bySight time.Duration
	seen := make(map[life]time.Duration, len(members))
	for _, m := range members {
		seen[life{m.Pid, m.started}] = m.own
		reaped, bySight = reaped+m.own+m.reaped, bySight+m.own
	}
	for process, own := range t.seen {
		if _, alive := seen[process]; !alive {
			t.departed += own
		}
	}
	t.seen, t.total = seen, max(t.total, reaped, bySight+t.departed)
	return t.total
}
