package launch

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	launcherName   = "sbx-launcher"
	launcherSocket = 3
)

// The launcher takes over during initialisation, so that any binary that links
// this package can serve as its own, and skips the packages that come later.
func init() {
	if len(os.Args) != 1 || os.Args[0] != launcherName {
		return
	}
	runtime.LockOSThread()
	syscall.CloseOnExec(launcherSocket)
	s, err := newStub(launcherSocket)
	if err != nil || s.become(unix.CLONE_PARENT) != 0 {
		syscall.Exit(1) // the worker sees the socket close
	}
	syscall.Exit(0)
}

// Launcher is the first stub, from which all others descend.
type Launcher struct {
	*Stub
	starter *os.Process // nil after Split
}

// Start starts a launcher.
func Start() (*Launcher, error) {
	stub, theirs, err := newStubSocket()
	if err != nil {
		return nil, err
	}
	starter, err := startSelf(theirs)
	_ = theirs.Close()
	if err != nil {
		stub.Close()
		return nil, fmt.Errorf("start the launcher: %w", err)
	}
	if err := stub.greet(); err != nil {
		state, _ := starter.Wait()
		return nil, fmt.Errorf("%w: %v", err, state)
	}
	return &Launcher{Stub: stub, starter: starter}, nil
}

// Split forks a launcher from this very process, which spares a second start of
// the binary. All stubs then hold a copy of its memory and its standard streams,
// so it is only for a process that has no secrets and serves one job.
func Split() (*Launcher, error) {
	stub, theirs, err := newStubSocket()
	if err != nil {
		return nil, err
	}
	s, err := newStub(theirs.Fd())
	if err == nil {
		runtime.LockOSThread()
		if errno := s.become(0); errno != 0 {
			err = os.NewSyscallError("clone", errno)
		}
		runtime.UnlockOSThread()
	}
	_ = theirs.Close()
	if err = errors.Join(err, stub.greet()); err != nil {
		return nil, err
	}
	return &Launcher{Stub: stub}, nil
}

// greet reads a launcher's first message, or closes it.
func (p *Stub) greet() error {
	hello, _, err := p.receive()
	if err != nil || hello.kind != msgHello {
		p.Close()
		return errors.New("the launcher did not start")
	}
	p.pid, p.dataAddress = int(hello.value), hello.memory
	return nil
}

func startSelf(socket *os.File) (*os.Process, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	return os.StartProcess("/proc/self/exe", []string{launcherName}, &os.ProcAttr{
		Dir:   "/",
		Env:   []string{"GOMAXPROCS=1", "GOGC=off"},
		Files: []*os.File{null, null, null, socket},
		// A session of its own keeps the terminal, and its Ctrl-C, away.
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// Close ends the launcher. It returns once all stubs are gone, so close the
// others first.
func (l *Launcher) Close() (err error) {
	if l.Stub.Close(); l.starter != nil {
		_, err = l.starter.Wait()
	}
	for {
		if _, waitErr := unix.Wait4(l.pid, nil, 0, nil); !errors.Is(waitErr, unix.EINTR) {
			return errors.Join(err, waitErr)
		}
	}
}
