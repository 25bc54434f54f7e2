package seccomp

import (
	"os"

	"golang.org/x/sys/unix"

	"sbx/tiers/internal/launch"
)

// Mount attributes.
const (
	noTricks = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = noTricks | unix.MOUNT_ATTR_RDONLY
)

func bind(s *launch.Script, source, target string, flags int) {
	s.Call("mount "+target, unix.SYS_MOUNT, source, target, 0, unix.MS_BIND|flags, 0)
}

func restrict(s *launch.Script, target string, flags int, attributes uint64) {
	s.Call("restrict "+target, unix.SYS_MOUNT_SETATTR, unix.AT_FDCWD, target, flags,
		launch.Words(attributes, 0, 0, 0), unix.MOUNT_ATTR_SIZE_VER0)
}

// cloneTree mounts a copy of a tree that has its attributes from the start, at
// every depth. shift, if set, is the user namespace that idmaps it.
func cloneTree(s *launch.Script, source, target string, attributes uint64, shift *os.File) {
	tree := s.Call("open "+source, unix.SYS_OPEN_TREE, unix.AT_FDCWD, source,
		unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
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

// cover mounts a blank entry. stages and root are the prefixes of the template's
// root and the sandbox's.
func cover(s *launch.Script, e *entry, stages, root string) {
	if e.isFile { // a socket, which may be gone by now or out of the job's reach
		s.Try(unix.SYS_MOUNT, root+"/dev/null", root+e.path, 0, unix.MS_BIND, 0)
		return
	}
	bind(s, stages+stageBlank, root+e.path, 0)
}

// pivot makes the current folder the root, and drops the old one.
func pivot(s *launch.Script) {
	s.Call("change the root", unix.SYS_PIVOT_ROOT, ".", ".")
	s.Call("drop the old root", unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
	s.Call("enter the root", unix.SYS_CHDIR, "/")
}
