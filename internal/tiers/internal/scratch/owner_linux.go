package scratch

import (
	"cmp"
	"runtime"

	"golang.org/x/sys/unix"
)

// asOwner calls write with root's capabilities and the job's ids. An overlay that a
// sandbox has mounted lets no user make a file who has no id in that sandbox.
func asOwner(owner Owner, write func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its ids
		header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
		err := cmp.Or(unix.Capget(&header, &sets[0]), unix.Setfsgid(owner.GID), unix.Setfsuid(owner.UID), unix.Capset(&header, &sets[0]))
		if err == nil {
			err = write()
		}
		done <- err
	}()
	return <-done
}
