package launch

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// launcherName is what ps shows for stubs. It leaves out "sbx", so that pkill sbx
// spares them: they must outlive their worker to end its jobs.
const launcherName = "launcher"

// Launcher is the first stub, from which all others descend.
type Launcher struct{ *Stub }

// Start forks a launcher from this process. It keeps none of its memory, descriptors or terminal.
func Start() (*Launcher, error) {
	stub, theirs, err := newStubSocket()
	if err != nil {
		return nil, err
	}
	err = forkStub(uintptr(theirs))
	if _ = unix.Close(theirs); err != nil {
		stub.Close()
		return nil, fmt.Errorf("start the launcher: %w", err)
	}
	hello, _, err := stub.receive()
	if err != nil || hello.kind != msgHello {
		stub.Close()
		return nil, errors.New("the launcher did not start")
	}
	stub.pid, stub.dataAddress = int(hello.value), hello.memory

	l, s := &Launcher{stub}, stub.Script()
	s.Call("start a session", unix.SYS_SETSID) // which keeps Ctrl-C away
	s.Call("enter /", unix.SYS_CHDIR, "/")
	s.Try(unix.SYS_PRCTL, unix.PR_SET_NAME, launcherName)
	null := s.Call("open "+os.DevNull, unix.SYS_OPENAT, unix.AT_FDCWD, os.DevNull, unix.O_RDWR)
	for fd := range 3 {
		s.Call("drop a standard stream", unix.SYS_DUP3, null, fd, 0)
	}
	s.Try(unix.SYS_CLOSE, null)
	if err := stub.Run(s); err != nil {
		return nil, errors.Join(fmt.Errorf("start the launcher: %w", err), l.Close())
	}
	return l, nil
}

func forkStub(socket uintptr) error {
	s, free, err := newStub(socket)
	if err != nil {
		return err
	}
	defer free()
	runtime.LockOSThread() // first: with cgo, a later thread's own data would be missing from the map
	defer runtime.UnlockOSThread()
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	if s.regions = copy(s.shed[:], toShed(string(maps), s.region())); s.regions == 0 || s.regions == len(s.shed) {
		return errors.New("cannot make sense of /proc/self/maps")
	}
	scrubStack()
	if errno := s.become(); errno != 0 {
		return os.NewSyscallError("clone", errno)
	}
	return nil
}

// Close ends the launcher. It returns once all stubs are gone, so close the
// others first.
func (l *Launcher) Close() error {
	for l.Stub.Close(); ; {
		if _, err := unix.Wait4(l.pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
