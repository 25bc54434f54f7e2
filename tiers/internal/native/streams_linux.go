package native

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/tiers"
	"sbx/tiers/internal/scratch"
)

// streams are a command's stdin, stdout and stderr. A command only ever gets
// pipes, never the worker's own terminal or files.
type streams struct {
	ours, theirs [3]*os.File
	outputs      sync.WaitGroup
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func openStreams(cmd tiers.Command, owner *scratch.Owner) (*streams, error) {
	s := &streams{}
	for fd := range s.theirs {
		var err error
		if fd == 0 && cmd.Stdin == nil {
			s.theirs[0], err = os.Open(os.DevNull)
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

func (s *streams) openPipe(fd int, owner *scratch.Owner) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe", err)
	}
	ours, theirs := ends[0], ends[1]
	if fd == 0 {
		ours, theirs = theirs, ours
	}
	err := unix.SetNonblock(ours, true)
	if owner != nil { // or the job could not open /dev/stdout
		err = errors.Join(err, unix.Fchown(theirs, owner.UID, owner.GID))
	}
	s.ours[fd], s.theirs[fd] = os.NewFile(uintptr(ours), "pipe"), os.NewFile(uintptr(theirs), "pipe")
	return err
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
			_, _ = io.Copy(s.ours[0], cmd.Stdin) // a command need not read its input
			_ = s.ours[0].Close()
		}()
	}
	s.outputs.Go(func() { deliver(cmd.Stdout, s.ours[1]) })
	s.outputs.Go(func() { deliver(cmd.Stderr, s.ours[2]) })
}

// finish delivers the output that is waiting in the pipes, and no more.
func (s *streams) finish() {
	_ = s.ours[0].Close()
	for _, pipe := range s.ours[1:] {
		_ = pipe.SetReadDeadline(time.Unix(1, 0))
	}
	s.outputs.Wait()
}

func deliver(to io.Writer, pipe *os.File) {
	defer pipe.Close()
	buf := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buf)

	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{pipe}, buf[:])
	raw, rawErr := pipe.SyscallConn()
	if !errors.Is(err, os.ErrDeadlineExceeded) || rawErr != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		left, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		for left > 0 {
			n, _ := unix.Read(int(fd), buf[:min(left, len(buf))])
			if n <= 0 {
				return
			}
			if _, err := to.Write(buf[:n]); err != nil {
				return
			}
			left -= n
		}
	})
}
