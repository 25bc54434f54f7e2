//go:build unix && !linux

package scratch

import "golang.org/x/sys/unix"

// chmodFolder changes a folder's mode, and follows no link that has taken its place.
func chmodFolder(parent int, name string, mode uint32) {
	_ = unix.Fchmodat(parent, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}
