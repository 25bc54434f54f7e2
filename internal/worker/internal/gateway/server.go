package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/worker/internal/httpconn"
)

// mostConnections bounds those of a sandbox that are served at once. Others wait.
const mostConnections = 512

// A server accepts a sandbox's connections. A nil one has none.
type server struct {
	loopback tiers.Loopback
	slots    chan struct{}
	work     sync.WaitGroup
	http     httpconn.Server
	// brief ends with the job. What that has sent is still read, until lasting ends.
	brief, lasting       context.Context
	endBrief, endLasting context.CancelFunc
}

func newServer(ctx context.Context, loopback tiers.Loopback) *server {
	s := &server{loopback: loopback, slots: make(chan struct{}, mostConnections)}
	s.lasting, s.endLasting = context.WithCancel(context.WithoutCancel(ctx))
	s.brief, s.endBrief = context.WithCancel(s.lasting)
	return s
}

// listen serves an address until the job ends or the listener is closed.
func (s *server) listen(address netip.AddrPort, serve func(net.Conn)) (net.Listener, error) {
	inner, err := s.loopback.Listen(address)
	if err != nil {
		return nil, err
	}
	open, shut := context.WithCancel(s.lasting)
	l := &listener{inner, shut}
	s.work.Go(func() {
		defer l.Close() //nolint:errcheck // nothing was written
		defer context.AfterFunc(s.brief, l.Finish)()
		for open.Err() == nil {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // out of descriptors, for now
				time.Sleep(10 * time.Millisecond)
				continue
			}
			select {
			case s.slots <- struct{}{}:
				s.work.Go(func() { s.serve(conn, serve) })
			case <-open.Done():
				_ = conn.Close()
			}
		}
	})
	return l, nil
}

func (s *server) serve(conn net.Conn, serve func(net.Conn)) {
	defer func() { <-s.slots }()
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(s.lasting, hangUp)()
	serve(conn)
}

// pacer returns a function that waits until a request is within the rate of HTTP's. It is
// for a protocol whose clients would not hear a refusal. Once the job has ended it
// waits no more, so that all which was sent is read.
func (s *server) pacer() func() {
	limiter := httpconn.NewLimiter()
	return func() { _ = limiter.Wait(s.brief) }
}

// Closing a listener also lets go of the connection that is waiting for a slot.
type listener struct {
	tiers.Listener
	shut func()
}

func (l *listener) Close() error {
	l.shut()
	return l.Listener.Close()
}

// finish returns when every connection has been served.
func (s *server) finish() {
	if s != nil {
		s.endBrief()
		s.work.Wait()
		s.endLasting()
	}
}

func (s *server) abort() {
	if s != nil {
		s.endLasting()
	}
}
