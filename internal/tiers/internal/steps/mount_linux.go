package steps

import (
	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/launch"
)

// Mount attributes.
const (
	NoTricks = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	ReadOnly = NoTricks | unix.MOUNT_ATTR_RDONLY
)

// Bind shows a path at another.
func Bind(s *launch.Script, source, target string, flags int) {
	s.Call("mount "+target, unix.SYS_MOUNT, source, target, 0, unix.MS_BIND|flags, 0)
}

// Seal makes one mount read-only.
func Seal(s *launch.Script, target string) { Restrict(s, target, ReadOnly) }

// Restrict gives one mount more attributes.
func Restrict(s *launch.Script, target string, attributes uint64) {
	s.Call("restrict "+target, unix.SYS_MOUNT_SETATTR, unix.AT_FDCWD, target, 0,
		launch.Words(attributes, 0, 0, 0), unix.MOUNT_ATTR_SIZE_VER0)
}

// Pivot makes the current folder the root, and drops the old one.
func Pivot(s *launch.Script) {
	s.Call("change the root", unix.SYS_PIVOT_ROOT, ".", ".")
	s.Call("drop the old root", unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
	s.Call("enter the root", unix.SYS_CHDIR, "/")
}
