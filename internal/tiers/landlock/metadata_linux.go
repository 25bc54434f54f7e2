package landlock

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/hostview"
)

// A target names a file as the *at system calls do.
type target struct {
	dir   int32
	path  uint64 // its address in the caller; zero means dir itself
	flags uint64
}

// decode splits a call's arguments into the file that it names and the rest.
func decode(call string, args [6]uint64) (t target, rest []uint64) {
	switch call {
	case "chmod", "chown":
		return target{dir: unix.AT_FDCWD, path: args[0]}, args[1:]
	case "lchown":
		return target{dir: unix.AT_FDCWD, path: args[0], flags: unix.AT_SYMLINK_NOFOLLOW}, args[1:]
	case "fchmod", "fchown":
		return target{dir: int32(args[0])}, args[1:]
	case "fchmodat":
		return target{dir: int32(args[0]), path: args[1]}, args[2:]
	case "fchownat":
		return target{dir: int32(args[0]), path: args[1], flags: args[4]}, args[2:]
	default: // fchmodat2 and utimensat
		return target{dir: int32(args[0]), path: args[1], flags: args[3]}, args[2:]
	}
}

// changeMetadata changes a file's mode, owner or times on a job's behalf, if the
// file is one that it may write. Landlock has no say in these calls.
func (s *supervisor) changeMetadata(listener int, call string, req *request) error {
	t, rest := decode(call, req.args)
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
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	switch {
	case strings.Contains(call, "chmod"):
		mode := uint32(rest[0]) & 0o7777
		if mode&(unix.S_ISUID|unix.S_ISGID) != 0 && st.Mode&unix.S_IFMT != unix.S_IFDIR {
			return unix.EPERM
		}
		return unix.Chmod(handle, mode)
	case strings.Contains(call, "chown"): // only what changes nothing, as tar and cp -p try
		keeps := func(asked uint64, has uint32) bool { return int32(asked) == -1 || uint32(asked) == has }
		if keeps(rest[0], st.Uid) && keeps(rest[1], st.Gid) {
			return nil
		}
	case call == "utimensat" && rest[0] == 0:
		return setTimes(handle, nil)
	case call == "utimensat":
		const twoTimespecs = 32
		if times := peek(req.pid, rest[0], twoTimespecs); len(times) == twoTimespecs {
			return setTimes(handle, times)
		}
	}
	return unix.EPERM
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
