package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

// A loopback has the agent listen, and carry each connection on a stream.
type loopback struct{ *client }

func (l loopback) Listen(address netip.AddrPort) (tiers.Listener, error) {
	control, answer, err := l.ask(context.Background(), request{Op: opListen, Address: address})
	if err != nil {
		return nil, err
	}
	listener := &listener{client: l.client, control: control, id: answer.ID}
	listener.address = net.TCPAddrFromAddrPort(netip.AddrPortFrom(address.Addr(), answer.Address.Port()))
	listener.open, listener.shut = context.WithCancel(context.Background())
	return listener, nil
}

type listener struct {
	*client
	control *yamux.Stream
	id      int
	address *net.TCPAddr
	open    context.Context // net.Listener has no place for one
	shut    func()
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	stream, err := l.client.open(l.open, request{Op: opAccept, ID: l.id})
	if err != nil {
		return nil, net.ErrClosed
	}
	err = during(l.open, stream, func() error {
		_, err := next(stream)
		return err
	})
	if err == nil {
		return newConn(stream, l.address), nil
	}
	if hangUp(stream); errors.As(err, new(*fault)) && l.open.Err() == nil {
		return nil, err
	}
	return nil, net.ErrClosed
}

func (l *listener) Finish() {
	time.AfterFunc(killGrace, l.shut) // an agent could invent connections for ever
	go l.control.Write([]byte{0})     //nolint:errcheck // then Accept fails too
}

func (l *listener) Close() error {
	l.shut()
	hangUp(l.control)
	return nil
}

// A conn is a job's connection. It reads through a pipe, because a stream loses
// its place in the flow control when a deadline ends a read.
type conn struct {
	net.Conn // the pipe
	stream   *yamux.Stream
	address  net.Addr
	failure  atomic.Pointer[error]
	abort    atomic.Bool
}

func newConn(stream *yamux.Stream, address net.Addr) *conn {
	near, far := net.Pipe()
	c := &conn{Conn: near, stream: stream, address: address}
	go func() {
		if _, err := io.Copy(far, stream); err != nil {
			c.failure.Store(&err)
		}
		_ = far.Close()
	}()
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if failure := c.failure.Load(); failure != nil && errors.Is(err, io.EOF) {
		err = &net.OpError{Op: "read", Net: "tcp", Err: *failure}
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error)        { return c.stream.Write(p) }
func (c *conn) CloseWrite() error                  { return c.stream.CloseWrite() }
func (c *conn) LocalAddr() net.Addr                { return c.address }
func (c *conn) RemoteAddr() net.Addr               { return c.address }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.stream.SetWriteDeadline(t) }

func (c *conn) SetReadDeadline(t time.Time) error {
	_ = c.Conn.SetReadDeadline(t) // it fails only once there is nothing left to wait for
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetLinger with zero makes Close reset the connection, as it does for TCP.
func (c *conn) SetLinger(seconds int) error {
	c.abort.Store(seconds == 0)
	return nil
}

func (c *conn) Close() error {
	if c.abort.Load() {
		_ = c.stream.Reset()
	}
	hangUp(c.stream)
	return c.Conn.Close()
}

func (l loopback) ListenPacket(address netip.AddrPort) (net.PacketConn, error) {
	stream, _, err := l.ask(context.Background(), request{Op: opPackets, Address: address})
	if err != nil {
		return nil, err
	}
	return &packetConn{Stream: stream}, nil
}

type packetConn struct {
	*yamux.Stream
	writing sync.Mutex
}

func (c *packetConn) ReadFrom(p []byte) (int, net.Addr, error) {
	packet, err := next(c.Stream)
	if err != nil {
		return 0, nil, net.ErrClosed
	}
	return copy(p, packet.Data), net.UDPAddrFromAddrPort(packet.Address), nil
}

func (c *packetConn) WriteTo(p []byte, to net.Addr) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return len(p), send(c.Stream, reply{Data: p, Address: to.(*net.UDPAddr).AddrPort()})
}

func (c *packetConn) Close() error { return c.Reset() }
