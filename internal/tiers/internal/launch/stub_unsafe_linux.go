package launch

// This file runs in a process that was forked from a Go program and has lost
// every other thread. There is no scheduler, allocator or garbage collector,
// so nothing here may allocate, grow the stack, panic or store a Go pointer.
// Hence go:nosplit throughout, and all state in one anonymous mapping.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// iovec and msghdr mirror the kernel's, with no Go pointers in them.
type iovec struct{ base, len uintptr }

type msghdr struct {
	name, nameLen, iov, iovLen, control, controlLen, flags uintptr
}

type rights struct {
	unix.Cmsghdr
	fds [maxFiles]int32
}

const (
	noFile      = ^uintptr(0)
	mostRegions = 4096
	// framesBelow and framesAbove bound a stub's stack, from the arguments of become.
	framesBelow, framesAbove = 2048, 64
)

type stub struct {
	socket, signals uintptr // the worker's socket, and from the first fork a signalfd for SIGCHLD
	files           int     // descriptors that came with the current script
	sending         int     // descriptors in opened, to go with the reply
	opened          [maxFiles]int32
	spawned         bool // this is a child that owes no more than its failure

	head      header
	reply     message
	event     message
	iov       iovec
	msg       msghdr
	rights    rights
	polls     [2]unix.PollFd
	rusage    unix.Rusage
	mask      uint64
	oldMask   uint64
	action    [4]uint64 // a zeroed sigaction: SIG_DFL
	subreaper int32
	children  [32]byte // the path of this process's list of children
	text      [1024]byte

	pageSize uintptr
	regions  int // of shed
	shed     [mostRegions]region

	registers [maxFiles + maxSteps]uint64
	steps     [maxSteps]step
	data      [maxData]byte
}

// newStub returns the state of a stub to come. The process that forks it then calls free.
func newStub(socket uintptr) (_ *stub, free func(), _ error) {
	page := unix.Getpagesize()
	memory, err := unix.Mmap(-1, 0, (int(unsafe.Sizeof(stub{}))/page+1)*page, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, nil, err
	}
	// A huge page would be copied whole after each fork. Not every kernel has them.
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE)
	s := (*stub)(unsafe.Pointer(&memory[0]))
	s.socket, s.signals, s.pageSize = socket, noFile, uintptr(page)
	copy(s.children[:], "/proc/thread-self/children")
	return s, func() { _ = unix.Munmap(memory) }, nil
}

func (s *stub) region() region {
	start := uintptr(unsafe.Pointer(s))
	return region{start: start, end: start + (unsafe.Sizeof(*s)/s.pageSize+1)*s.pageSize}
}

// scrubStack clears what earlier calls left where a stub's frames will be.
//
//go:noinline
func scrubStack() {
	var frames [2 * framesBelow]byte
	touch(frames[:])
}

//go:noinline
func touch([]byte) {}

// bytesOf returns the memory of n values that start at p.
func bytesOf[T header | step | message | unix.SockFilter](p *T, n int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), uintptr(n)*unsafe.Sizeof(*p))
}

//go:nosplit
//go:norace
func sys(trap, a, b, c, d uintptr) (uintptr, syscall.Errno) {
	r, _, errno := syscall.RawSyscall6(trap, a, b, c, d, 0, 0)
	return r, errno
}

// do makes a system call whose failure leaves nothing to be done.
//
//go:nosplit
//go:norace
func do(trap, a, b, c, d uintptr) {
	_, _, _ = syscall.RawSyscall6(trap, a, b, c, d, 0, 0)
}

// become forks the first stub, and returns only in the caller. The calling
// goroutine must be locked to its thread.
//
//go:nosplit
//go:noinline
//go:norace
//go:nocheckptr
func (s *stub) become() syscall.Errno {
	s.mask = ^uint64(0)
	do(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&s.mask)), uintptr(unsafe.Pointer(&s.oldMask)), 8)
	pid, errno := sys(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0)
	if errno != 0 || pid != 0 {
		do(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&s.oldMask)), 0, 8)
		return errno
	}
	s.shedMemory(unsafe.Pointer(&s))

	// Signals stay blocked in every stub. Programs must inherit neither the Go
	// runtime's handlers nor a signal that the worker's shell ignored.
	for signal := uintptr(1); signal <= 64; signal++ {
		do(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&s.action)), 0, 8)
	}
	// Nor may they inherit a descriptor that the worker's shell left open.
	for fd := uintptr(3); fd < s.socket; fd++ {
		do(unix.SYS_CLOSE, fd, 0, 0, 0)
	}
	if _, errno = sys(unix.SYS_CLOSE_RANGE, s.socket+1, 1<<31-1, 0, 0); errno != 0 {
		for fd := s.socket + 1; fd < 1<<16; fd++ {
			do(unix.SYS_CLOSE, fd, 0, 0, 0)
		}
	}
	pid, _ = sys(unix.SYS_GETPID, 0, 0, 0, 0)
	s.reply = message{kind: msgHello, value: uint64(pid), memory: uint64(uintptr(unsafe.Pointer(&s.data)))}
	s.send(&s.reply, 0)
	s.serve()
	for {
		do(unix.SYS_EXIT_GROUP, 0, 0, 0, 0)
	}
}

// shedMemory gives up the regions, less the stack around an address. Any failure ends the stub.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) shedMemory(stack unsafe.Pointer) {
	at := uintptr(stack)
	low, high := (at-framesBelow)&^(s.pageSize-1), (at+framesAbove)|(s.pageSize-1)+1
	for p := low; p < high; p++ { // other goroutines' stacks may share these pages
		if p < at-framesBelow || p >= at+framesAbove {
			*(*byte)(unsafe.Add(stack, int(p-at))) = 0
		}
	}
	for i := 0; i < s.regions && i < mostRegions; i++ {
		r := &s.shed[i]
		shed(r.start, min(r.end, low), r.blank)
		shed(max(r.start, high), r.end, r.blank)
	}
}

//go:nosplit
//go:norace
func shed(start, end uintptr, blank bool) {
	var errno syscall.Errno
	switch {
	case start >= end:
	case blank:
		_, _, errno = syscall.RawSyscall6(unix.SYS_MMAP, start, end-start, unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE, noFile, 0)
	default:
		_, errno = sys(unix.SYS_MUNMAP, start, end-start, 0, 0)
	}
	if errno != 0 {
		do(unix.SYS_EXIT_GROUP, 1, 0, 0, 0)
	}
}

// serve runs scripts and reports exits until the socket closes, and then sees
// its descendants out.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) serve() {
	for {
		s.polls[0] = unix.PollFd{Fd: int32(s.socket), Events: unix.POLLIN}
		s.polls[1] = unix.PollFd{Fd: int32(s.signals), Events: unix.POLLIN}
		if _, errno := sys(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&s.polls)), 2, 0, 0); errno != 0 && errno != unix.EINTR {
			break
		}
		if s.polls[1].Revents != 0 {
			do(unix.SYS_READ, s.signals, uintptr(unsafe.Pointer(&s.text)), uintptr(len(s.text)), 0)
			// Bounded by nothing but the job's forks, so look at the socket between batches.
			for n := 0; s.reap(unix.WNOHANG) > 0; n++ {
				if n == 64 {
					self, _ := sys(unix.SYS_GETPID, 0, 0, 0, 0)
					do(unix.SYS_KILL, self, uintptr(unix.SIGCHLD), 0, 0)
					break
				}
			}
		}
		if s.polls[0].Revents == 0 {
			continue
		}
		if !s.receive() {
			break
		}
		forked := s.run()
		if s.spawned {
			s.reply.kind = msgFailed
			s.send(&s.reply, 0)
			do(unix.SYS_EXIT_GROUP, 127, 0, 0, 0)
		}
		for i := 0; i < s.files; i++ {
			if fd := uintptr(s.registers[i]); fd != s.socket {
				do(unix.SYS_CLOSE, fd, 0, 0, 0)
			}
		}
		if !forked {
			s.send(&s.reply, s.sending)
		}
	}
	s.killAll()
}

// receive reads one script. It returns false when the worker is gone.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) receive() bool {
	s.iov = iovec{uintptr(unsafe.Pointer(&s.head)), unsafe.Sizeof(s.head)}
	s.msg = msghdr{
		iov: uintptr(unsafe.Pointer(&s.iov)), iovLen: 1,
		control: uintptr(unsafe.Pointer(&s.rights)), controlLen: unsafe.Sizeof(s.rights),
	}
	n, errno := sys(unix.SYS_RECVMSG, s.socket, uintptr(unsafe.Pointer(&s.msg)), unix.MSG_CMSG_CLOEXEC|unix.MSG_WAITALL, 0)
	if errno != 0 || n != unsafe.Sizeof(s.head) || s.msg.flags&unix.MSG_CTRUNC != 0 ||
		s.head.steps > maxSteps || s.head.data > maxData {
		return false
	}
	s.files = 0
	if s.msg.controlLen > 0 {
		s.files = min(int(s.rights.Len-unix.SizeofCmsghdr)/4, maxFiles)
	}
	for i := 0; i < s.files; i++ {
		s.registers[i] = uint64(s.rights.fds[i])
	}
	return s.read(uintptr(unsafe.Pointer(&s.steps)), uintptr(s.head.steps)*unsafe.Sizeof(step{})) &&
		s.read(uintptr(unsafe.Pointer(&s.data)), uintptr(s.head.data))
}

//go:nosplit
//go:norace
func (s *stub) read(to, size uintptr) bool {
	for size > 0 {
		n, errno := sys(unix.SYS_READ, s.socket, to, size, 0)
		if errno != 0 || n == 0 {
			return false
		}
		to, size = to+n, size-n
	}
	return true
}

// run executes the script and fills in the reply. It returns true in a child
// that the script forked, which has a socket of its own and owes no reply.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) run() bool {
	s.reply, s.sending = message{kind: msgReply, step: -1}, 0
	for i := 0; i < int(s.head.steps); i++ {
		st := &s.steps[i]
		for a := range st.args {
			if st.indirect&(1<<a) != 0 {
				st.args[a] = s.registers[st.args[a]%uint64(len(s.registers))]
			}
		}
		var result uintptr
		var errno syscall.Errno
		switch st.trap {
		case trapSpawn:
			if result, errno = s.clone(unix.CLONE_VFORK); errno == 0 && result != 0 {
				s.reply.value = uint64(result)
				return false
			}
			s.spawned = errno == 0
		case trapFork:
			result, errno = s.clone(uintptr(st.args[0]))
			if errno == 0 && result == 0 {
				do(unix.SYS_CLOSE, s.socket, 0, 0, 0)
				do(unix.SYS_CLOSE, s.signals, 0, 0, 0)
				s.socket, s.signals = uintptr(st.args[1]), noFile
				return true
			}
		case trapKillAll:
			s.killAll()
		default:
			result, _, errno = syscall.RawSyscall6(uintptr(st.trap), uintptr(st.args[0]), uintptr(st.args[1]),
				uintptr(st.args[2]), uintptr(st.args[3]), uintptr(st.args[4]), uintptr(st.args[5]))
		}
		s.registers[maxFiles+i], s.reply.value = uint64(result), uint64(result)
		switch {
		case errno == 0 && st.flags&stepSendFile != 0 && s.sending < maxFiles:
			s.opened[s.sending] = int32(result)
			s.sending++
		case errno != 0 && st.flags&stepMayFail == 0:
			s.reply.step, s.reply.errno = int32(i), uint32(errno)
			return false
		case errno != 0 && st.flags&stepNoteError != 0 && errno != unix.ENOENT && errno != unix.ENOTDIR:
			s.reply.errno = uint32(errno)
		}
	}
	return false
}

//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) clone(flags uintptr) (pid uintptr, errno syscall.Errno) {
	if s.signals == noFile { // its own, because gVisor ties one to its maker
		s.mask = 1 << (unix.SIGCHLD - 1)
		if s.signals, errno = sys(unix.SYS_SIGNALFD4, noFile, uintptr(unsafe.Pointer(&s.mask)), 8, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK); errno != 0 {
			return 0, errno
		}
	}
	return sys(unix.SYS_CLONE, flags|uintptr(unix.SIGCHLD), 0, 0, 0)
}

// send writes a message with so many of the opened descriptors, and closes those.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) send(m *message, files int) {
	s.iov = iovec{uintptr(unsafe.Pointer(m)), unsafe.Sizeof(*m)}
	s.msg = msghdr{iov: uintptr(unsafe.Pointer(&s.iov)), iovLen: 1}
	if files > 0 {
		s.rights.Cmsghdr = unix.Cmsghdr{Level: unix.SOL_SOCKET, Type: unix.SCM_RIGHTS}
		s.rights.SetLen(unix.SizeofCmsghdr + 4*files)
		s.rights.fds = s.opened
		s.msg.control, s.msg.controlLen = uintptr(unsafe.Pointer(&s.rights)), uintptr(unix.SizeofCmsghdr+(files+1)/2*8)
	}
	do(unix.SYS_SENDMSG, s.socket, uintptr(unsafe.Pointer(&s.msg)), unix.MSG_NOSIGNAL, 0)
	for i := 0; i < files && i < maxFiles; i++ {
		do(unix.SYS_CLOSE, uintptr(s.opened[i]), 0, 0, 0)
	}
}

// reap collects and reports one child. It returns the child's pid, zero if
// none has ended yet, or -1 if there are no children.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) reap(options uintptr) int {
	s.event = message{kind: msgExit}
	pid, errno := sys(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&s.event.status)),
		options|unix.WALL, uintptr(unsafe.Pointer(&s.rusage)))
	if errno != 0 {
		return -1
	}
	if pid != 0 {
		s.event.value, s.event.memory = uint64(pid), uint64(s.rusage.Maxrss)
		s.event.cpu = uint64(s.rusage.Utime.Sec+s.rusage.Stime.Sec)*1e6 + uint64(s.rusage.Utime.Usec+s.rusage.Stime.Usec)
		// Asking takes no child, and spares the worker a script that kills nothing.
		if _, _, errno = syscall.RawSyscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&s.text)),
			unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, 0, 0); errno == unix.ECHILD {
			s.event.errno = uint32(errno)
		}
		s.send(&s.event, 0)
	}
	return int(pid)
}

// killAll returns when the stub has no children. A stub that holds a sandbox,
// as PID 1 of its namespace or as a subreaper, kills them. Any other only waits:
// its children are stubs that must finish their own clean-up.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) killAll() {
	self, _ := sys(unix.SYS_GETPID, 0, 0, 0, 0)
	s.subreaper = 0
	do(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&s.subreaper)), 0, 0)
	for {
		pid := s.reap(unix.WNOHANG)
		if pid < 0 {
			return
		}
		if pid > 0 {
			continue
		}
		if self == 1 {
			do(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0, 0)
		} else if s.subreaper != 0 {
			s.killChildren()
		}
		s.reap(0)
	}
}

// killChildren kills the stub's children and their process groups. Their own
// children then pass to the stub, for the next round.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *stub) killChildren() {
	fd, errno := sys(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&s.children)), unix.O_RDONLY, 0)
	if errno != 0 {
		return
	}
	n, errno := sys(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&s.text)), uintptr(len(s.text)), 0)
	do(unix.SYS_CLOSE, fd, 0, 0, 0)
	own, _ := sys(unix.SYS_GETPGID, 0, 0, 0, 0)
	pid := uintptr(0)
	for i := uintptr(0); errno == 0 && i < n && i < uintptr(len(s.text)); i++ {
		if c := s.text[i]; c != ' ' {
			pid = pid*10 + uintptr(c-'0')
			continue
		}
		if group, errno := sys(unix.SYS_GETPGID, pid, 0, 0, 0); errno == 0 && group != own && group > 1 {
			do(unix.SYS_KILL, -group, uintptr(unix.SIGKILL), 0, 0)
		}
		do(unix.SYS_KILL, pid, uintptr(unix.SIGKILL), 0, 0)
		pid = 0
	}
}
