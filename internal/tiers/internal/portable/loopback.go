package portable

import (
	"net"
	"net/netip"
	"sync"

	"sbx/internal/tiers"
)

// HostLoopback is the tiers.Loopback of a sandbox that has the host's network.
type HostLoopback struct{}

// Listen implements tiers.Loopback.
func (HostLoopback) Listen(address netip.AddrPort) (tiers.Listener, error) {
	inner, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	return &listener{TCPListener: inner}, nil
}

// A listener marks the end of its queue with a connection of its own.
type listener struct {
	*net.TCPListener
	mu   sync.Mutex
	mark string
}

func (l *listener) Finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	conn, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	if err != nil {
		_ = l.Close()
		return
	}
	l.mark = conn.LocalAddr().String()
	_ = conn.Close()
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.TCPListener.Accept()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && conn.RemoteAddr().String() == l.mark {
		_, _ = conn.Close(), l.Close()
		return nil, net.ErrClosed
	}
	return conn, err
}
