package jail

import (
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/launch"
)

// openNoLinks has a stub open a path, unless a part of it is a link. A process can
// use only the mounts of its own namespace, so the worker could not do it instead.
func openNoLinks(stub *launch.Stub, path string) (*os.File, error) {
	how := launch.Words(unix.O_PATH|unix.O_CLOEXEC, 0, unix.RESOLVE_NO_SYMLINKS)
	s := stub.Script()
	s.Open("open "+path, unix.SYS_OPENAT2, unix.AT_FDCWD, path, how, len(how))
	return stub.Fetch(s)
}

const wholeTree = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE

// cloneTree mounts a copy of a tree that has its attributes from the start, at
// every depth. from is source, as this stub opened it. shift, if set, is the user
// namespace that idmaps it.
func cloneTree(s *launch.Script, from *os.File, source, target string, attributes uint64, shift *os.File) {
	tree := s.Call("copy the mount of "+source, unix.SYS_OPEN_TREE, from, "", wholeTree|unix.AT_EMPTY_PATH)
	// mount_setattr reads the namespace's descriptor from memory, so it needs a
	// number that is known here.
	const shiftFD = 100
	settings := launch.Words(attributes, 0, 0, 0)
	if shift != nil {
		s.Call("take an id map", unix.SYS_DUP3, shift, shiftFD, unix.O_CLOEXEC)
		settings = launch.Words(attributes|unix.MOUNT_ATTR_IDMAP, 0, 0, shiftFD)
	}
	s.Call("restrict "+source, unix.SYS_MOUNT_SETATTR, tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		settings, unix.MOUNT_ATTR_SIZE_VER0)
	s.Call("mount "+source, unix.SYS_MOVE_MOUNT, tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	s.Try(unix.SYS_CLOSE, tree)
	s.Try(unix.SYS_CLOSE, shiftFD)
}
