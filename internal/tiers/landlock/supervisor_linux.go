package landlock

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/filter"
	"sbx/internal/tiers/internal/proctree"
)

// A supervisor answers the system calls that a sandbox's filter passes to it.
// It lets a call go ahead only on arguments that are plain numbers: memory could
// change after it has looked. A call that takes a path it makes itself.
type supervisor struct {
	root     int      // the sandbox's subreaper
	writable []string // host paths

	running   sync.WaitGroup
	mu        sync.Mutex
	listeners []*os.File
}

// errProceed is the decision that the kernel should make the call after all.
var errProceed = errors.New("proceed")

// watch serves one command's filter until close.
func (s *supervisor) watch(received *os.File) error {
	defer received.Close()
	fd, err := unix.FcntlInt(received.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// Non-blocking, so that it joins the poller and closing it ends a wait.
	err = unix.SetNonblock(fd, true)
	listener := os.NewFile(uintptr(fd), "seccomp listener")
	raw, rawErr := listener.SyscallConn()
	if err = errors.Join(err, rawErr); err != nil {
		return errors.Join(err, listener.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	s.running.Go(func() { _ = raw.Read(s.serve) })
	return nil
}

// serve answers all waiting calls, and reports whether no more can come.
func (s *supervisor) serve(listener uintptr) (done bool) {
	fd := int(listener)
	for {
		// Receiving ignores O_NONBLOCK, so ask first.
		poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(poll, 0); errors.Is(err, unix.EINTR) {
			continue
		}
		if poll[0].Revents&unix.POLLIN == 0 {
			return poll[0].Revents&unix.POLLHUP != 0
		}
		var req request
		if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, &req) != nil {
			continue // the caller died
		}
		answer := response{id: req.id}
		errno := unix.EPERM
		switch err := s.decide(fd, &req); {
		case errors.Is(err, errProceed):
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		case err != nil:
			errors.As(err, &errno)
			answer.errno = -int32(errno)
		}
		for errors.Is(ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, &answer), syscall.EINTR) {
			continue
		}
	}
}

func (s *supervisor) decide(listener int, req *request) error {
	switch name := filter.Name(int(req.number)); name {
	case "kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo":
		return s.decideSignal(int(int32(req.args[0])), name == "kill")
	default:
		return s.changeMetadata(listener, name, req)
	}
}

// decideSignal allows signals within the sandbox. Each command starts a session
// of its own, so a process group is either all inside or all outside.
func (s *supervisor) decideSignal(target int, mayBeGroup bool) error {
	inside := false
	switch {
	case target > 0:
		inside = proctree.Within(s.root, target)
	case target == 0:
		inside = mayBeGroup
	case target < -1 && mayBeGroup:
		inside = slices.ContainsFunc(proctree.Descendants(s.root), func(pid int) bool { return proctree.Group(pid) == -target })
	}
	if inside {
		return errProceed
	}
	return unix.ESRCH
}

// close stops the supervisor. The sandbox's processes must be gone.
func (s *supervisor) close() {
	s.mu.Lock()
	listeners := s.listeners
	s.mu.Unlock()
	for _, listener := range listeners {
		_ = listener.Close()
	}
	s.running.Wait()
}
