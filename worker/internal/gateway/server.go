package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"sbx/tiers"
)

// mostConnections bounds those of a sandbox that are served at once. Others wait.
const mostConnections = 512

// A server accepts a sandbox's connections. A nil one has none.
type server struct {
	loopback tiers.Loopback
	slots    chan struct{}
	work     sync.WaitGroup
	// Those that end with the job end with brief. The others are read to their end, unless lasting ends.
	brief, lasting       context.Context
	endBrief, endLasting context.CancelFunc
}

func newServer(ctx context.Context, loopback tiers.Loopback) *server {
	s := &server{loopback: loopback, slots: make(chan struct{}, mostConnections)}
	s.lasting, s.endLasting = context.WithCancel(context.WithoutCancel(ctx))
	s.brief, s.endBrief = context.WithCancel(s.lasting)
	return s
}

// listen serves an address until the job ends, and its connections until ctx does.
func (s *server) listen(ctx context.Context, address netip.AddrPort, serve func(net.Conn)) (tiers.Listener, error) {
	listener, err := s.loopback.Listen(address)
	if err != nil {
		return nil, err
	}
	s.work.Go(func() {
		defer listener.Close()
		defer context.AfterFunc(s.brief, listener.Finish)()
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) || err != nil && ctx.Err() != nil {
				return
			} else if err != nil { // out of descriptors, for now
				time.Sleep(10 * time.Millisecond)
				continue
			}
			s.slots <- struct{}{}
			s.work.Go(func() {
				defer func() { <-s.slots }()
				hangUp := func() { _ = conn.Close() }
				defer hangUp()
				defer context.AfterFunc(ctx, hangUp)()
				serve(conn)
			})
		}
	})
	return listener, nil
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
