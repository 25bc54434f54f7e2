package landlock

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/tiers/internal/hostview"
)

// A target names a file as the *at system calls do.
type target struct {
	dir   int32
	path  uint64 // its address in the caller; zero means dir itself
	flags uint64
}

// changeMetadata makes a job's chmod or utimensat call on its behalf, if the file
// is one that it may write. Landlock has no say in these calls.
func (s *supervisor) changeMetadata(listener int, call string, req *request) error {
	args := req.args
	var t target
	var mode uint64
	switch call {
	case "chmod":
		t, mode = target{dir: unix.AT_FDCWD, path: args[0]}, args[1]
	case "fchmod":
		t, mode = target{dir: int32(args[0])}, args[1]
	case "fchmodat":
		t, mode = target{dir: int32(args[0]), path: args[1]}, args[2]
	case "fchmodat2":
		t, mode = target{dir: int32(args[0]), path: args[1], flags: args[3]}, args[2]
	case "utimensat":
		t = target{dir: int32(args[0]), path: args[1], flags: args[3]}
	default:
		return unix.EPERM
	}

	fd, err := t.open(req.pid)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// The pid named the caller throughout only if its call is still waiting.
	if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &req.id); err != nil {
		return err
	}
	// From here on the descriptor fixes the file, whatever the job renames.
	handle := fmt.Sprint("/proc/self/fd/", fd)
	if path, err := os.Readlink(handle); err != nil || !hostview.WithinAny(s.writable, path) {
		return unix.EPERM
	}
	if call != "utimensat" {
		return unix.Chmod(handle, uint32(mode)&0o1777)
	}
	var times []byte
	if args[2] != 0 {
		const twoTimespecs = 32
		if times = peek(req.pid, args[2], twoTimespecs); len(times) != twoTimespecs {
			return unix.EFAULT
		}
	}
	return setTimes(handle, times)
}

// open finds the file as the process would, and returns a path descriptor.
func (t target) open(pid uint32) (int, error) {
	proc := fmt.Sprint("/proc/", pid)
	path := fmt.Sprint(proc, "/fd/", t.dir)
	if t.dir == unix.AT_FDCWD {
		path = proc + "/cwd"
	}
	flags := unix.O_PATH | unix.O_CLOEXEC
	if t.path == 0 {
		return unix.Open(path, flags, 0)
	}
	text, _, ended := bytes.Cut(peek(pid, t.path, unix.PathMax), []byte{0})
	if !ended {
		return -1, unix.EFAULT
	}
	switch name := string(text); {
	case name == "" && t.flags&unix.AT_EMPTY_PATH != 0:
		return unix.Open(path, flags, 0)
	case name == "":
		return -1, unix.ENOENT
	case strings.HasPrefix(name, "/proc/self/"): // as glibc spells a descriptor
		path = proc + strings.TrimPrefix(name, "/proc/self")
	case name[0] == '/':
		path = name
	default:
		path += "/" + name
	}
	if t.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		flags |= unix.O_NOFOLLOW
	}
	return unix.Open(path, flags, 0)
}

// peek reads up to size bytes of a process's memory.
func peek(pid uint32, address uint64, size int) []byte {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		return nil
	}
	defer memory.Close()
	buf := make([]byte, size)
	n, _ := memory.ReadAt(buf, int64(address)) // short at the end of a mapping
	return buf[:n]
}
