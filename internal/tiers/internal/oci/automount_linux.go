package oci

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/filter"
	"sbx/internal/tiers/internal/launch"
)

// Before 2023, gVisor refuses the flag AT_NO_AUTOMOUNT, which means nothing there
// and which ls and stat pass on every call. The agent then traces the job, and
// clears the flag in the few calls that a filter stops for it.

func refusesNoAutomount() bool {
	return errors.Is(unix.Statx(unix.AT_FDCWD, "/", unix.AT_NO_AUTOMOUNT, 0, new(unix.Statx_t)), unix.EINVAL)
}

// mendNoAutomount traces init and all that it forks, and adds the filter to its script.
func mendNoAutomount(init *launch.Stub, s *launch.Script) error {
	program, err := filter.NoAutomount()
	if err != nil {
		return err
	}
	s.Call("load the filter for stat", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, s.FilterArg(program))
	attached := make(chan error)
	go func() {
		runtime.LockOSThread() // a tracer is a thread
		const options = unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
		err := ptrace(unix.PTRACE_SEIZE, init.Pid(), options)
		for attached <- err; err == nil || errors.Is(err, unix.EINTR); {
			err = resumeNext()
		}
	}()
	return <-attached
}

// resumeNext waits for a task to stop, and lets it go on as if it were not traced.
func resumeNext() error {
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
	if err != nil || !status.Stopped() {
		return err
	}
	request, signal := unix.PTRACE_CONT, 0
	switch event := int(status >> 16); {
	case event == 0:
		signal = int(status.StopSignal())
	case event == unix.PTRACE_EVENT_STOP && status.StopSignal() != unix.SIGTRAP:
		request = unix.PTRACE_LISTEN
	case event == unix.PTRACE_EVENT_SECCOMP:
		var registers unix.PtraceRegs
		if unix.PtraceGetRegs(pid, &registers) == nil {
			*statFlags(&registers) &^= unix.AT_NO_AUTOMOUNT
			_ = unix.PtraceSetRegs(pid, &registers)
		}
	}
	_ = ptrace(request, pid, signal) // it may have been killed
	return nil
}

func ptrace(request, pid, data int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
