package seccomp

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/tiers/host"
	"sbx/tiers/internal/scratch"
)

const (
	nobody = 65534 // the job's user and group, inside
	// rangeStart is where root puts a sandbox's ids: above those that useradd and
	// systemd hand out, so they own nothing on the host.
	rangeStart = 0x7000_0000
	rangeSize  = 1 << 16
)

// identity says who a job is on the host.
type identity struct {
	// owner is nil when there is only the worker's own id to map.
	owner *scratch.Owner
	idMap string // for both uid_map and gid_map, if owner is set

	mu      sync.Mutex
	shifted map[scratch.Owner]*os.File
}

func newIdentity() (*identity, error) {
	id := &identity{shifted: map[scratch.Owner]*os.File{}}
	if os.Geteuid() != 0 {
		return id, nil
	}
	uids, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return nil, err
	}
	gids, _ := os.ReadFile("/proc/self/gid_map")
	has := func(first, count int64) bool {
		return mapped(string(uids), first, count) && mapped(string(gids), first, count)
	}
	switch {
	case has(rangeStart, rangeSize):
		id.owner = &scratch.Owner{UID: rangeStart + nobody, GID: rangeStart + nobody}
		id.idMap = fmt.Sprintf("0 %d %d\n", rangeStart, rangeSize)
	case has(nobody-1, 2): // root of a container that has few ids
		id.owner = &scratch.Owner{UID: nobody, GID: nobody}
		id.idMap = fmt.Sprintf("0 %d 1\n%d %d 1\n", nobody-1, nobody, nobody)
	case strings.HasPrefix(strings.Join(strings.Fields(string(uids)), " "), "0 0 "):
		return nil, errors.New("this user namespace has no id but the host's root to run jobs as")
	}
	return id, nil
}

// mapped reports whether one line of an id map holds the whole range.
func mapped(idMap string, first, count int64) bool {
	for line := range strings.Lines(idMap) {
		var inside, outside, size int64
		if _, err := fmt.Sscan(line, &inside, &outside, &size); err == nil && inside <= first && first+count <= inside+size {
			return true
		}
	}
	return false
}

// writeMaps gives ids to the new user namespace of a process.
func writeMaps(pid int, uids, gids string) error {
	dir := fmt.Sprint("/proc/", pid)
	if err := os.WriteFile(dir+"/uid_map", []byte(uids), 0); err != nil {
		return err
	}
	return os.WriteFile(dir+"/gid_map", []byte(gids), 0)
}

// shift returns a user namespace for an idmapped mount that shows the job as
// the owner of what the owner of a file owns.
func (id *identity) shift(h *host.Host, info fs.FileInfo) (*os.File, error) {
	st := info.Sys().(*syscall.Stat_t)
	from := scratch.Owner{UID: int(st.Uid), GID: int(st.Gid)}

	id.mu.Lock()
	defer id.mu.Unlock()
	if namespace := id.shifted[from]; namespace != nil {
		return namespace, nil
	}
	holder, err := h.Fork(unix.CLONE_NEWUSER)
	if err != nil {
		return nil, err
	}
	defer holder.Close()
	if err := writeMaps(holder.Pid(), fmt.Sprintln(from.UID, id.owner.UID, 1), fmt.Sprintln(from.GID, id.owner.GID, 1)); err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Pid()))
	if err == nil {
		id.shifted[from] = namespace
	}
	return namespace, err
}

func (id *identity) close() {
	for _, namespace := range id.shifted {
		_ = namespace.Close()
	}
}
