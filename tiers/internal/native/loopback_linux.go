package native

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"sbx/tiers"
	"sbx/tiers/internal/launch"
)

// backlog is how many connections may wait for the worker.
const backlog = 1024

// Loopback has a stub make sockets in its network namespace, and hand them over.
func Loopback(init *launch.Stub) tiers.PrivateLoopback { return loopback{init} }

type loopback struct{ init *launch.Stub }

func (l loopback) bind(kind int, address netip.AddrPort) (*os.File, error) {
	raw := make([]byte, unix.SizeofSockaddrInet4)
	copy(raw, launch.Words(unix.AF_INET)[:2])
	raw[2], raw[3] = byte(address.Port()>>8), byte(address.Port())
	copy(raw[4:8], address.Addr().AsSlice())

	s := l.init.Script()
	socket := s.Open("open a socket", unix.SYS_SOCKET, unix.AF_INET, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	s.Call("bind "+address.String(), unix.SYS_BIND, socket, raw, len(raw))
	if kind == unix.SOCK_STREAM {
		s.Call("listen", unix.SYS_LISTEN, socket, backlog)
	}
	file, err := l.init.Fetch(s)
	if err != nil && file != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, err
}

func (l loopback) ListenPacket(address netip.AddrPort) (net.PacketConn, error) {
	file, err := l.bind(unix.SOCK_DGRAM, address)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FilePacketConn(file)
}

func (l loopback) Listen(address netip.AddrPort) (tiers.Listener, error) {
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
	s.Open("open a socket", unix.SYS_SOCKET, family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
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
