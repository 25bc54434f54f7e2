package native

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A listener accepts by itself, because a net.TCPListener cannot tell that no
// connection is waiting.
type listener struct {
	file    *os.File
	raw     syscall.RawConn
	address net.TCPAddr
}

func newListener(file *os.File) (_ *listener, err error) {
	l := &listener{file: file}
	if l.raw, err = file.SyscallConn(); err == nil {
		err = l.raw.Control(func(fd uintptr) {
			name, _ := unix.Getsockname(int(fd))
			if bound, ok := name.(*unix.SockaddrInet4); ok {
				l.address = net.TCPAddr{IP: bound.Addr[:], Port: bound.Port}
			}
		})
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

func (l *listener) Addr() net.Addr { return &l.address }

func (l *listener) Close() error { return l.file.Close() }

func (l *listener) Finish() { _ = l.file.SetReadDeadline(time.Unix(1, 0)) } // it may be closed

func (l *listener) Accept() (net.Conn, error) {
	var accepted int
	var failure error
	try := func(fd uintptr) bool {
		// Accepting makes a socket even if nobody is waiting, and in most sandboxes nobody ever is.
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); n == 0 && err == nil {
			failure = unix.EAGAIN
			return false
		}
		accepted, _, failure = unix.Accept4(int(fd), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		return !errors.Is(failure, unix.EAGAIN)
	}
	err := l.raw.Read(try)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = l.raw.Control(func(fd uintptr) { try(fd) })
	}
	if err != nil || errors.Is(failure, unix.EAGAIN) {
		return nil, net.ErrClosed
	} else if failure != nil {
		return nil, os.NewSyscallError("accept", failure)
	}
	file := os.NewFile(uintptr(accepted), "from a sandbox")
	defer file.Close()
	return net.FileConn(file)
}
