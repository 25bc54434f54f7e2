package native

import (
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/scratch"
)

// streams are a command's stdin, stdout and stderr. A command only ever gets
// pipes or a terminal of its sandbox, never the worker's own terminal or files.
type streams struct {
	ours, theirs [3]*os.File
	outputs      sync.WaitGroup
	// lasting keeps the pipes open for the processes that outlive the command.
	lasting  bool
	terminal bool
}

const (
	endOfInput    = 4 // Ctrl-D
	terminalHolds = 256 << 10
)

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func openStreams(cmd tiers.Command, owner *scratch.Owner) (*streams, error) {
	s := &streams{}
	for fd := range s.theirs {
		var err error
		if fd == 0 && cmd.Stdin == nil {
			s.theirs[0], err = openNull()
		} else {
			err = s.openPipe(fd, owner)
		}
		if err != nil {
			s.closeTheirs()
			s.closeOurs()
			return nil, err
		}
	}
	return s, nil
}

// openNull skips os.Open, which would try the poller on it.
func openNull() (*os.File, error) {
	fd, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open "+os.DevNull, err)
	}
	return os.NewFile(uintptr(fd), os.DevNull), nil
}

func (s *streams) openPipe(fd int, owner *scratch.Owner) error {
	ends, err := ownedPipe(owner)
	if err != nil {
		return os.NewSyscallError("pipe", err)
	}
	ours, theirs := ends[0], ends[1]
	if fd == 0 {
		ours, theirs = theirs, ours
	}
	_, err = unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
	s.ours[fd], s.theirs[fd] = os.NewFile(uintptr(ours), "pipe"), os.NewFile(uintptr(theirs), "pipe")
	return err
}

// ownedPipe makes a pipe that is the job's, or it could not open /dev/stdout.
func ownedPipe(owner *scratch.Owner) (ends [2]int, err error) {
	if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil || owner == nil || unix.Fchown(ends[0], owner.UID, owner.GID) == nil {
		return ends, err
	}
	// In gVisor a pipe stays its maker's.
	_, _ = unix.Close(ends[0]), unix.Close(ends[1])
	runtime.LockOSThread()
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(owner.UID), unchanged); errno != 0 {
		runtime.UnlockOSThread()
		return ends, errno
	}
	err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(os.Getuid()), unchanged); errno == 0 {
		runtime.UnlockOSThread()
	}
	return ends, err
}

// attach puts a terminal in the place of the pipes.
func (s *streams) attach(terminal *os.File) error {
	s.closeOurs()
	s.ours, s.terminal = [3]*os.File{1: terminal}, true
	return control(terminal, func(fd int) error {
		input, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			s.ours[0] = os.NewFile(uintptr(input), "terminal")
		}
		return err
	})
}

func (s *streams) closeTheirs() { closeAll(s.theirs) }
func (s *streams) closeOurs()   { closeAll(s.ours) }

func closeAll(files [3]*os.File) {
	for _, f := range files {
		_ = f.Close() // nil and closed files just give an error
	}
}

func (s *streams) start(cmd tiers.Command) {
	if cmd.Stdin != nil {
		go func() {
			// A command need not read its input. Input that broke off must not pass for whole while it is being killed.
			if _, err := io.Copy(s.ours[0], cmd.Stdin); err != nil && s.lasting {
				return
			}
			if s.terminal {
				_, _ = s.ours[0].Write([]byte{endOfInput})
			}
			_ = s.ours[0].Close()
		}()
	}
	s.outputs.Go(func() { s.deliver(cmd.Stdout, s.ours[1]) })
	if !s.terminal {
		s.outputs.Go(func() { s.deliver(cmd.Stderr, s.ours[2]) })
	}
}

// finish delivers the output that is waiting in the pipes, and no more.
func (s *streams) finish() {
	_ = s.ours[0].Close()
	for _, pipe := range s.ours[1:] {
		_ = pipe.SetReadDeadline(time.Unix(1, 0))
	}
	s.outputs.Wait()
}

func (s *streams) deliver(to io.Writer, pipe *os.File) {
	buf := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buf)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{pipe}, buf[:])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = control(pipe, func(fd int) error { return s.deliverRest(to, fd, buf[:]) })
		if s.lasting && !s.terminal { // a daemon would die of a closed pipe
			go discard(pipe)
			return
		}
	}
	_ = pipe.Close()
}

func (s *streams) deliverRest(to io.Writer, fd int, buf []byte) error {
	left, _ := unix.IoctlGetInt(fd, unix.TIOCINQ)
	if s.terminal { // which counts only a part of what it holds
		left = terminalHolds
	}
	for left > 0 {
		n, err := unix.Read(fd, buf[:min(left, len(buf))])
		if n <= 0 {
			return err
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return err
		}
		left -= n
	}
	return nil
}

// discard reads a pipe until its last writer has gone.
func discard(pipe *os.File) {
	defer pipe.Close()
	_ = pipe.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, pipe)
}
