// Package server runs a scheduler that others reach over the network: with the
// embedded broker for sbx serve, or on an operator's for sbx scheduler.
package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/cmd/internal/datadir"
	"sbx/cmd/internal/httpd"
	"sbx/cmd/internal/inbox"
	"sbx/internal/access"
	"sbx/internal/input"
	"sbx/internal/queue"
	"sbx/internal/scheduler"
)

// AuthorityFile is where in the data directory the certificate of the generated
// authority is put, for clients that know nothing of pins.
const AuthorityFile = "ca.pem"

// Config is what both kinds of server need.
type Config struct {
	Dir    *datadir.Dir
	Listen Address
	// Advertise replaces the names and addresses that go into tokens.
	Advertise []string
	// Certificate is the operator's own. Without one, the store's authority issues it.
	Certificate        *tls.Certificate
	AckWait, Retention time.Duration
	AuditMB            int64
	Log                *slog.Logger
	Metrics            http.Handler
	// Pass may be nil.
	Pass *access.Pass
	// Ready is called each time that the server starts to serve.
	Ready func(scheduler.Fleet)
}

// identity returns the certificate for some fronts, and its pin. There is none if
// none is secure.
func (c *Config) identity(ctx context.Context, q *queue.Queue, fronts ...front) (_ *tls.Certificate, pin string, err error) {
	// Made in any case: once it exists, nothing can take its place.
	authority, err := q.Authority(ctx)
	if err != nil || !slices.ContainsFunc(fronts, func(f front) bool { return f.secure }) {
		return nil, "", err
	}
	if c.Certificate != nil {
		pin, err = access.Pin(*c.Certificate)
		return c.Certificate, pin, err
	}
	var hosts []string
	for _, f := range fronts {
		hosts = append(hosts, f.hosts...)
	}
	certificate, err := authority.Issue(hosts)
	if err != nil {
		return nil, "", err
	}
	if err := os.WriteFile(filepath.Join(c.Dir.Path, AuthorityFile), authority.PEM(), 0o644); err != nil {
		c.Log.Warn("cannot save the authority's certificate", "error", err) // tokens do without it
	}
	return &certificate, authority.Pin(), nil
}

// listen opens the API's port. A port that was left to the system stays the same from then on.
func (c *Config) listen(ctx context.Context) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen.String())
	if err != nil {
		return nil, input.WithHint(fmt.Errorf("open the API's port: %w", err), "name another address with --listen")
	}
	c.Listen.Port = listener.Addr().(*net.TCPAddr).Port
	return listener, nil
}

// fleet describes the server, once it listens.
func (c *Config) fleet(api front, pin string) scheduler.Fleet {
	return scheduler.Fleet{AckWait: c.AckWait, Retention: c.Retention, Metrics: c.Metrics, Pass: c.Pass, API: api.endpoint("http", "https", c.Listen.Port, pin)}
}

func (c *Config) newScheduler(q *queue.Queue, fleet *scheduler.Fleet, room func(context.Context) error) (*scheduler.Scheduler, error) {
	return scheduler.New(scheduler.Config{Queue: q, Fleet: fleet, Room: room, Inbox: inbox.Inbox(c.Dir.Path).Take, AuditMB: c.AuditMB, Log: c.Log})
}

// servePublic serves holders of a token until stop is called.
func (c *Config) servePublic(ctx context.Context, listener net.Listener, s *scheduler.Scheduler, f front, certificate *tls.Certificate) (stop func()) {
	if !f.secure {
		certificate = nil
	}
	return httpd.Serve(ctx, listener, s.PublicHandler(), certificate, c.Log)
}

// servePrivate serves the operator until stop is called.
func (c *Config) servePrivate(ctx context.Context, socket datadir.Socket, s *scheduler.Scheduler) (stop func(), _ error) {
	listener, err := c.Dir.Listen(socket)
	if err != nil {
		return nil, err
	}
	return httpd.Serve(ctx, listener, s.PrivateHandler(), nil, c.Log), nil
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
