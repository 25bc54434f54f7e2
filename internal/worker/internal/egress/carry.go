package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"sbx/internal/worker/internal/httpconn"
)

// A client that is silent for this long is taken to wait for the server's
// greeting, as in SMTP and MySQL. On the web's ports it is more likely slow.
const (
	greetingWait = 50 * time.Millisecond
	webWait      = 5 * time.Second
)

// open admits a connection and makes it.
func (g *Gate) open(to Target) (net.Conn, error) {
	if err := g.admit(to); err != nil {
		return nil, err
	}
	return g.dial(g.ctx, to)
}

// carry serves a job's connection to a target. far, if not nil, is open to it already.
func (g *Gate) carry(conn net.Conn, to Target, far net.Conn) {
	near, ok := conn.(*client)
	if !ok {
		near = newClient(conn, conn)
	}
	if service, ok := g.Local[to]; ok {
		g.standIn(near, to, service)
		return
	}
	wait := greetingWait
	if to.Port == 80 || to.Port == 443 {
		wait = webWait
	}
	var err, refusal error
	if far == nil && silent(near.await(1, wait)) {
		far, refusal = g.open(to)
	}
	var down *downlink
	if far != nil {
		down = g.startDownlink(near, far)
		defer down.drop()
	}
	if refusal != nil && near.await(1, lineWait) != nil {
		return
	}
	_ = near.await(1, 0) // a client may also hang up at once, and only listen

	var up io.Reader = near
	switch near.sniff() {
	case isHTTP:
		down.drop()
		g.serveHTTP(near, to, far != nil, refusal)
		return
	case isTLS:
		if name, ok := near.serverName(); ok {
			err = g.checkName(to, "TLS", name)
		} else {
			err = g.refuse(to.String(), http.StatusForbidden, "its TLS hello cannot be read", "")
		}
	default:
		up = &lineGuard{from: near}
	}
	if err != nil || refusal != nil {
		return
	}
	if far == nil {
		if far, err = g.open(to); err != nil {
			return
		}
		down = g.startDownlink(near, far)
		defer down.drop()
	}
	g.allow(to)
	if _, err := io.Copy(far, up); errors.Is(err, errLateHTTP) {
		_ = g.refuse(to.String(), http.StatusForbidden, err.Error(), "")
		return
	}
	_ = httpconn.CloseWrite(far) // after a failure too: what the server has sent is still due
	select {
	case <-down.done:
	case <-g.Job.Done():
	}
}

// A downlink copies what a server sends.
type downlink struct {
	far     net.Conn
	dropped atomic.Bool
	done    chan struct{}
	stop    func() bool
}

func (g *Gate) startDownlink(near, far net.Conn) *downlink {
	d := &downlink{far: far, done: make(chan struct{})}
	d.stop = context.AfterFunc(g.ctx, func() { httpconn.Reset(far) })
	go func() {
		defer close(d.done)
		switch _, err := io.Copy(near, far); {
		case d.dropped.Load():
		case err == nil:
			_ = httpconn.CloseWrite(near)
		default:
			httpconn.Reset(near)
			httpconn.Reset(far)
		}
	}()
	return d
}

// drop closes the server's side, and leaves the job's as it is.
func (d *downlink) drop() {
	if d != nil {
		d.dropped.Store(true)
		d.stop()
		_ = d.far.Close()
	}
}

// standIn answers for a host.
func (g *Gate) standIn(near *client, to Target, service Service) {
	var conn net.Conn = near
	if service.Secure != nil {
		if name, ok := near.serverName(); !ok || g.checkName(to, "TLS", name) != nil {
			return
		}
		conn = service.Secure(near)
	}
	g.HTTP.Serve(g.Job, conn, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := g.checkName(to, "HTTP request", r.Host); err != nil {
			explain(w, to.String(), err)
			return
		}
		service.Handler.ServeHTTP(w, r)
	}))
}
