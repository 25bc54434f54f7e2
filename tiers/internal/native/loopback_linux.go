package native

import (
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
