// Package httpconn serves HTTP on a connection that is already open.
package httpconn

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// mostRequests bounds those of a sandbox that are served at once, since HTTP/2 has many on a connection.
	mostRequests = 512
	// These bound them in a second, and in a burst.
	requestRate, requestBurst = 20_000, 200_000
)

// NewLimiter returns the allowance of one sandbox's requests in one protocol.
func NewLimiter() *rate.Limiter { return rate.NewLimiter(requestRate, requestBurst) }

// A Server serves the connections of one sandbox.
type Server struct {
	running atomic.Int64
	clock   func() time.Time // nil for the real one
	begin   sync.Once
	limiter *rate.Limiter
}

func (s *Server) allow() bool {
	s.begin.Do(func() {
		if s.limiter = NewLimiter(); s.clock == nil {
			s.clock = time.Now
		}
	})
	return s.limiter.AllowN(s.clock(), 1)
}

// Serve speaks HTTP/1 or HTTP/2, as the client begins, and returns when it has
// closed the connection. Requests end with ctx.
func (s *Server) Serve(ctx context.Context, conn net.Conn, handler http.Handler) {
	server := &http.Server{
		Protocols: new(http.Protocols), MaxHeaderBytes: 16 << 10, IdleTimeout: time.Minute,
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: 64, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 128 << 10},
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(io.Discard, "", 0), // it would quote the job
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer s.running.Add(-1)
			if s.running.Add(1) > mostRequests {
				http.Error(w, "sbx: the job has too many requests open", http.StatusServiceUnavailable)
				return
			} else if !s.allow() {
				w.Header().Set("Retry-After", "1")
				http.Error(w, fmt.Sprintf("sbx: the job makes more than %d requests a second; try again in a second", requestRate), http.StatusTooManyRequests)
				return
			}
			handler.ServeHTTP(w, r)
		}),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(&single{conn: &watched{Conn: conn, closed: make(chan struct{})}}) // it ends when the listener does
}

// A single is a listener with one connection.
type single struct {
	conn  *watched
	taken bool
}

func (l *single) Accept() (net.Conn, error) {
	if !l.taken {
		l.taken = true
		return l.conn, nil
	}
	<-l.conn.closed
	return nil, net.ErrClosed
}

func (l *single) Addr() net.Addr { return l.conn.LocalAddr() }

func (*single) Close() error { return nil }

type watched struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func (c *watched) Close() error {
	defer c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

func (c *watched) CloseWrite() error { return CloseWrite(c.Conn) }

// NetConn returns the connection that it wraps.
func (c *watched) NetConn() net.Conn { return c.Conn }

// Reset closes a connection so that its peer sees an error, and not an end.
func Reset(conn net.Conn) {
	for inner := conn; inner != nil; {
		switch c := inner.(type) {
		case interface{ SetLinger(int) error }:
			_, inner = c.SetLinger(0), nil
		case interface{ NetConn() net.Conn }:
			inner = c.NetConn()
		default:
			inner = nil
		}
	}
	_ = conn.Close()
}

// CloseWrite ends what is sent on a connection, or all of it if that cannot be done.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
