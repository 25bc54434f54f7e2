package landlock

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// go-landlock restricts only the process that calls it, and a ruleset here is
// for another, so these calls are made directly.

func errorOf(errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func kernelABI() (abi, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return abi(version), errorOf(errno)
}

func createRuleset(attr *unix.LandlockRulesetAttr) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr), 0)
	return int(fd), errorOf(errno)
}

func addRule(ruleset int, attr *unix.LandlockPathBeneathAttr) error {
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(attr)), 0, 0, 0)
	return errorOf(errno)
}

// request is struct seccomp_notif: a system call that waits for a decision.
type request struct {
	id     uint64
	pid    uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32 // negated
	flags uint32
}

func ioctl[T request | response | uint64](fd int, op uintptr, arg *T) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), op, uintptr(unsafe.Pointer(arg)))
	return errorOf(errno)
}

// setTimes is utimensat on a path, with the kernel's own encoding of the times,
// or none for now.
func setTimes(path string, times []byte) error {
	var stamps []unix.Timespec
	if times != nil {
		stamps = make([]unix.Timespec, 2)
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&stamps[0])), 2*unsafe.Sizeof(stamps[0])), times)
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, stamps, 0)
}
