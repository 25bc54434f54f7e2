package scratch

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// chmodFolder changes a folder's mode, and nothing if a link has taken its place.
func chmodFolder(parent int, name string, mode uint32) {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
		_ = unix.Close(fd)
	}
}
