// Package steps has the parts of scripts that several tiers need. Each function adds
// system calls to a launch.Script, for a stub to make later.
package steps

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/scratch"
)

// MapSelf maps the one user and group of a stub that has a new user namespace.
func MapSelf(s *launch.Script, proc string, inside, outside scratch.Owner) {
	s.TryWriteFile(proc+"/self/setgroups", "deny") // gVisor has none
	s.WriteFile(proc+"/self/uid_map", fmt.Sprintln(inside.UID, outside.UID, 1))
	s.WriteFile(proc+"/self/gid_map", fmt.Sprintln(inside.GID, outside.GID, 1))
}

// Become changes the stub's user and groups for good.
func Become(s *launch.Script, uid, gid int, groups ...int) {
	var list []byte
	for _, id := range groups {
		list = binary.NativeEndian.AppendUint32(list, uint32(id))
	}
	s.Call("set the groups", unix.SYS_SETGROUPS, len(groups), list)
	s.Call("set the group", unix.SYS_SETRESGID, gid, gid, gid)
	s.Call("set the user", unix.SYS_SETRESUID, uid, uid, uid)
}

// DropCapabilities leaves the stub only the capabilities in the mask keep,
// which must be among the first 32.
func DropCapabilities(s *launch.Script, keep uint64) {
	const header = unix.LINUX_CAPABILITY_VERSION_3 // and pid 0, in the high half
	s.Call("drop capabilities", unix.SYS_CAPSET, launch.Words(header), launch.Words(keep<<32|keep, 0, 0))
}

// DropBoundingSet keeps the stub's descendants from ever gaining
// a capability outside the mask keep. It does nothing in a stub that lacks
// CAP_SETPCAP, or for capabilities that the kernel does not know; no_new_privs
// holds regardless.
func DropBoundingSet(s *launch.Script, keep uint64) {
	for c := 0; c <= unix.CAP_LAST_CAP; c++ {
		if keep&(1<<c) == 0 {
			s.Try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, c)
		}
	}
}

// NoNewPrivileges keeps any program that the stub executes from gaining some.
func NoNewPrivileges(s *launch.Script) {
	s.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
}

// Rlimit sets a resource limit for good, as near to a value as it can.
func Rlimit(s *launch.Script, resource int, value uint64) {
	var current unix.Rlimit
	if unix.Getrlimit(resource, &current) == nil {
		value = min(value, current.Max)
	}
	s.Call(fmt.Sprint("set resource limit ", resource), unix.SYS_PRLIMIT64, 0, resource, launch.Words(value, value), 0)
}

// Sacrifice makes the stub and its descendants the first to go
// when the host runs out of memory, before the worker.
func Sacrifice(s *launch.Script, proc string) {
	s.TryWriteFile(proc+"/self/oom_score_adj", "1000")
}
