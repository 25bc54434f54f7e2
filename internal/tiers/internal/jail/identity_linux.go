package jail

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/scratch"
)

// mostShifts bounds the namespaces that are kept, as each user that a job names needs one.
const mostShifts = 16

// identity says who a sandbox's users are on the host.
type identity struct {
	ids.Map

	shifted map[[2]string]*os.File // by their id maps; guarded by the builder's mutex
}

// owner returns the host's ids for a user and group, or nil if they are the worker's.
func (id *identity) owner(uid, gid int) *scratch.Owner {
	if id.Map == ids.One {
		return nil
	}
	uid, _ = id.Host(uid)
	gid, _ = id.Host(gid)
	return &scratch.Owner{UID: uid, GID: gid}
}

func ownerOf(info fs.FileInfo) scratch.Owner {
	st := info.Sys().(*syscall.Stat_t)
	return scratch.Owner{UID: int(st.Uid), GID: int(st.Gid)}
}

// writeMaps gives ids to the new user namespace of a process.
func writeMaps(pid int, uids, gids string) error {
	write := func(name, text string) error { // past package os, which would try the poller on it
		fd, err := unix.Open(fmt.Sprint("/proc/", pid, "/", name), unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(text))
			_ = unix.Close(fd)
		}
		return wrap("write "+name, err)
	}
	return cmp.Or(write("uid_map", uids), write("gid_map", gids))
}

// shift returns a user namespace for an idmapped mount that shows a job as the
// owner of what from owns. If proxied is set, the sandbox's root can make files
// there too: a runtime that does so for the job then hands them over.
func (id *identity) shift(h *host.Host, from, job scratch.Owner, proxied bool) (*os.File, error) {
	root, _ := id.Host(0)
	lines := func(from, to int) string {
		if proxied && from != root && to != root {
			return fmt.Sprintln(from, to, 1) + fmt.Sprintln(root, root, 1)
		}
		return fmt.Sprintln(from, to, 1)
	}
	maps := [2]string{lines(from.UID, job.UID), lines(from.GID, job.GID)}

	if namespace := id.shifted[maps]; namespace != nil {
		return namespace, nil
	}
	if len(id.shifted) == mostShifts { // a mount keeps its own
		id.close()
	}
	holder, err := h.Fork(unix.CLONE_NEWUSER)
	if err != nil {
		return nil, err
	}
	defer holder.Close()
	if err := writeMaps(holder.Pid(), maps[0], maps[1]); err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Pid()))
	if err == nil {
		id.shifted[maps] = namespace
	}
	return namespace, err
}

func (id *identity) close() {
	for _, namespace := range id.shifted {
		_ = namespace.Close()
	}
	clear(id.shifted)
}
