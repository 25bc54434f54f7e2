package azure

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
)

// backlog is more connections than the keeper hands over at once.
const backlog = 256

// A loopback gets the connections that the keeper has accepted, each as a stream.
type loopback struct {
	session   *keeper.Session
	mu        sync.Mutex
	listeners map[uint32]*listener // by their streams
}

type listener struct {
	loopback *loopback
	stream   *keeper.Stream
	address  net.Addr
	queue    chan net.Conn // closed when it leaves listeners
	giveUp   *time.Timer   // on a keeper that does not finish
}

func newLoopback(session *keeper.Session) *loopback {
	l := &loopback{session: session, listeners: map[uint32]*listener{}}
	go func() {
		for stream, err := session.Accept(); err == nil; stream, err = session.Accept() {
			if !l.route(stream) {
				stream.Abort()
			}
		}
	}()
	return l
}

// route reports whether a listener has taken the stream.
func (l *loopback) route(stream *keeper.Stream) bool {
	var head struct {
		Listener uint32
		Last     bool // it is no connection, and none follows
	}
	if _, err := stream.Receive(&head); err != nil {
		return false
	}
	if head.Last {
		l.remove(head.Listener)
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	to := l.listeners[head.Listener]
	if to == nil || len(to.queue) == backlog {
		return false
	}
	to.queue <- stream
	return true
}

func (l *loopback) remove(id uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if gone := l.listeners[id]; gone != nil {
		close(gone.queue)
		delete(l.listeners, id)
	}
}

func (l *loopback) Listen(address netip.AddrPort) (tiers.Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), longestOrder)
	defer cancel()
	stream, err := l.session.Open(ctx, request{"op": "listen", "address": address.Addr(), "port": address.Port()})
	if err != nil {
		return nil, err
	}
	made := &listener{loopback: l, stream: stream, queue: make(chan net.Conn, backlog), giveUp: time.NewTimer(math.MaxInt64)}
	l.mu.Lock()
	l.listeners[stream.StreamID()] = made
	l.mu.Unlock()
	var bound struct{ Port uint16 }
	if err := stream.Await(ctx, &bound); err != nil {
		l.remove(stream.StreamID())
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	made.address = net.TCPAddrFromAddrPort(netip.AddrPortFrom(address.Addr(), bound.Port))
	return made, nil
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn, open := <-l.queue:
		if open {
			return conn, nil
		}
	case <-l.loopback.session.Done():
	case <-l.giveUp.C:
		l.loopback.remove(l.stream.StreamID())
	}
	return nil, net.ErrClosed
}

func (l *listener) Finish() {
	_ = l.stream.CloseWrite() // Accept notices a loss
	l.giveUp.Reset(longestOrder)
}

func (l *listener) Close() error {
	l.loopback.remove(l.stream.StreamID())
	for conn := range l.queue {
		_ = conn.Close()
	}
	return l.stream.Close()
}

// Dial implements the method of tiers.Lasting.
func (b *sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	stream, err := b.session.Begin(ctx, request{"op": "dial", "port": port}, &struct{}{})
	if err != nil {
		return nil, fmt.Errorf("connect to port %d in the sandbox: %w", port, err)
	}
	return stream, nil
}
