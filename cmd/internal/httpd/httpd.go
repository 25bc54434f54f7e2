// Package httpd serves the HTTP API on a listener.
package httpd

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"

	"sbx/internal/api"
)

// Serve serves until stop is called, with TLS if there is a certificate.
// Requests end with ctx.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, certificate *tls.Certificate, log *slog.Logger) (stop func()) {
	server := &http.Server{
		Handler: handler, Protocols: new(http.Protocols),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		HTTP2:       api.Multiplexing(),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	server.HTTP2.SendPingTimeout = time.Minute
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { // it returns only when closed
		if certificate == nil {
			_ = server.Serve(listener)
			return
		}
		server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*certificate}}
		_ = server.ServeTLS(listener, "", "")
	}()
	// The listener too, in case Serve has yet to take it over: closing it later
	// would delete the next host's socket.
	return func() { _, _ = server.Close(), listener.Close() }
}
