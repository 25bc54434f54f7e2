package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/launch"
)

// backlog is how many connections may wait for the worker.
const backlog = 1024

// usual are the kinds of socket that a worker opens in every sandbox.
var usual = []int{unix.SOCK_STREAM, unix.SOCK_STREAM, unix.SOCK_DGRAM}

// OpenSockets adds the steps that make a sandbox's first sockets.
func OpenSockets(s *launch.Script) {
	for _, kind := range usual {
		openSocket(s, unix.AF_INET, kind)
	}
}

func openSocket(s *launch.Script, family, kind int) {
	s.Open("open a socket", unix.SYS_SOCKET, family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

// Loopback has a stub make sockets in its network namespace, after any from
// OpenSockets. This process may bind them to any port, as the namespace's owner.
func Loopback(init *launch.Stub, opened []*os.File) tiers.PrivateLoopback {
	l := &loopback{init: init, unused: map[int][]*os.File{}}
	for i, file := range opened {
		l.unused[usual[i]] = append(l.unused[usual[i]], file)
	}
	return l
}

type loopback struct {
	init *launch.Stub

	mu     sync.Mutex
	unused map[int][]*os.File // by kind
}

func (l *loopback) socket(kind int) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if files := l.unused[kind]; len(files) > 0 {
		l.unused[kind] = files[1:]
		return files[0], nil
	}
	s := l.init.Script()
	openSocket(s, unix.AF_INET, kind)
	return l.init.Fetch(s)
}

func (l *loopback) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, files := range l.unused {
		for _, file := range files {
			_ = file.Close()
		}
	}
	clear(l.unused)
}

func (l *loopback) bind(kind int, address netip.AddrPort) (*os.File, error) {
	file, err := l.socket(kind)
	if err != nil {
		return nil, err
	}
	err = control(file, func(fd int) error {
		err := unix.Bind(fd, &unix.SockaddrInet4{Port: int(address.Port()), Addr: address.Addr().As4()})
		if err == nil && kind == unix.SOCK_STREAM {
			err = unix.Listen(fd, backlog)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("bind %s: %w", address, err), file.Close())
	}
	return file, nil
}

func (l *loopback) ListenPacket(address netip.AddrPort) (net.PacketConn, error) {
	file, err := l.bind(unix.SOCK_DGRAM, address)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FilePacketConn(file)
}

func (l *loopback) Listen(address netip.AddrPort) (tiers.Listener, error) {
	file, err := l.bind(unix.SOCK_STREAM, address)
	if err != nil {
		return nil, err
	}
	return newListener(file)
}

// Dial implements the method of tiers.Lasting.
func (b *Sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if _, private := b.config.Loopback.(tiers.PrivateLoopback); !private {
		return nil, &tiers.Refusal{Reason: "this tier has no loopback of its own to forward to", Hint: "use the seccomp tier"}
	}
	return Dial(ctx, b.Init, port)
}

// Dial connects to a port in a stub's network namespace. A server on "localhost"
// may have either address.
func Dial(ctx context.Context, init *launch.Stub, port uint16) (net.Conn, error) {
	conn, err := dial(ctx, init, unix.AF_INET, &unix.SockaddrInet4{Port: int(port), Addr: [4]byte{127, 0, 0, 1}})
	if errors.Is(err, unix.ECONNREFUSED) {
		if conn, err := dial(ctx, init, unix.AF_INET6, &unix.SockaddrInet6{Port: int(port), Addr: [16]byte{15: 1}}); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

func dial(ctx context.Context, init *launch.Stub, family int, to unix.Sockaddr) (net.Conn, error) {
	s := init.Script()
	openSocket(s, family, unix.SOCK_STREAM)
	file, err := init.Fetch(s)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var failure error
	err = raw.Write(func(fd uintptr) bool { // asking again gives the outcome
		failure = unix.Connect(int(fd), to)
		return !errors.Is(failure, unix.EINPROGRESS) && !errors.Is(failure, unix.EALREADY)
	})
	if errors.Is(failure, unix.EISCONN) {
		failure = nil
	}
	if err = cmp.Or(err, failure); err != nil {
		return nil, os.NewSyscallError("connect", err)
	}
	return net.FileConn(file)
}
