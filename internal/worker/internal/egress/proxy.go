package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// IsProxyRequest reports whether a request is for another host.
func IsProxyRequest(r *http.Request) bool { return r.Method == http.MethodConnect || r.URL.IsAbs() }

// ServeHTTP is the proxy that HTTP_PROXY and HTTPS_PROXY name.
func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	to, err := TargetOf(&url.URL{Scheme: r.URL.Scheme, Host: r.Host})
	service, local := g.Local[to]
	switch {
	case err != nil:
		http.Error(w, "sbx: "+err.Error(), http.StatusBadRequest)
	case r.Method == http.MethodConnect:
		g.tunnel(w, to, local)
	case local:
		service.Handler.ServeHTTP(w, r)
	default:
		g.forward(w, r, to, r.URL.Scheme == "https", g.admit(to))
	}
}

func (g *Gate) tunnel(w http.ResponseWriter, to Target, local bool) {
	var far net.Conn
	if !local {
		var err error
		if far, err = g.open(to); err != nil {
			explain(w, to.String(), err)
			return
		}
		defer func() { _ = far.Close() }()
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "sbx: CONNECT needs HTTP/1.1", http.StatusHTTPVersionNotSupported)
		return
	}
	defer func() { _ = conn.Close() }()
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		g.carry(newClient(conn, io.MultiReader(strings.NewReader(string(early)), conn)), to, far)
	}
}

// serveHTTP checks and counts each request on a connection to a target. The first
// is not counted again if the connection was, and gets the refusal that it had.
func (g *Gate) serveHTTP(near net.Conn, to Target, counted bool, refusal error) {
	var begun atomic.Bool
	g.HTTP.Serve(g.Job, near, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := g.checkName(to, "HTTP request", r.Host)
		if first := !begun.Swap(true); err == nil && first && (counted || refusal != nil) {
			err = refusal
		} else if err == nil {
			err = g.admit(to)
		}
		g.forward(w, r, to, false, err)
	}))
}

// forward passes a request on, unless there is a refusal.
func (g *Gate) forward(w http.ResponseWriter, r *http.Request, to Target, secure bool, refusal error) {
	if refusal != nil {
		explain(w, to.String(), refusal)
		return
	}
	transport, scheme := g.transport().http1, "http"
	if secure {
		scheme = "https"
	} else if r.ProtoMajor == 2 {
		transport = g.transport().http2
	}
	if strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "h2") { // later requests could then name any host
		r.Header.Del("Upgrade")
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 is so anyway
	proxy := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = &url.URL{Scheme: scheme, Host: to.String(), Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery}
			if raw := r.URL.RawPath; strings.HasPrefix(raw, "/") && !strings.HasPrefix(raw, "//") { // or it could be escaped anew
				p.Out.URL.Opaque = raw
			}
			for name, values := range r.Header {
				if name == "Forwarded" || strings.HasPrefix(name, "X-Forwarded-") {
					p.Out.Header[name] = values
				}
			}
		},
		ModifyResponse: func(*http.Response) error {
			g.allow(to)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if !errors.As(err, new(*Refusal)) {
				g.allow(to)
			}
			explain(w, to.String(), err)
		},
	}
	ctx, cancel := g.outlast(r)
	defer cancel()
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// halfOpenWait is how long a reply is waited for once its client has stopped sending.
const halfOpenWait = time.Minute

// outlast returns the context in which a request is forwarded. The request's own
// ends when an HTTP/1 client closes its side, though that may still read, and
// what it has sent must arrive in any case.
func (g *Gate) outlast(r *http.Request) (context.Context, context.CancelFunc) {
	if r.ProtoMajor > 1 {
		return context.WithCancel(r.Context())
	}
	ctx, cancel := context.WithCancel(g.ctx)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) {
		if info.Err != nil {
			return
		}
		context.AfterFunc(r.Context(), func() {
			select {
			case <-ctx.Done():
			case <-time.After(halfOpenWait):
			case <-g.Job.Done():
				time.Sleep(greetingWait) // the transport has yet to flush
			}
			cancel()
		})
	}}), cancel
}

// transports speak HTTP/1 and unencrypted HTTP/2.
type transports struct{ http1, http2 *http.Transport }

func (g *Gate) newTransports() *transports {
	http1 := &http.Transport{
		DisableCompression: true, MaxIdleConns: 32, MaxIdleConnsPerHost: 16, MaxResponseHeaderBytes: 1 << 20,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			to, err := parseTarget(address, 0)
			if err != nil {
				return nil, err
			}
			return g.dial(ctx, to)
		},
	}
	http2 := http1.Clone()
	http2.Protocols = new(http.Protocols)
	http2.Protocols.SetUnencryptedHTTP2(true)
	for _, t := range []*http.Transport{http1, http2} {
		t.IdleConnTimeout = 30 * time.Second // for those that become idle after the end
		context.AfterFunc(g.ctx, t.CloseIdleConnections)
	}
	return &transports{http1, http2}
}

// explain answers a request that was not carried.
func explain(w http.ResponseWriter, target string, err error) {
	refusal := &Refusal{Status: http.StatusBadGateway, Reason: cause(err)}
	if errors.As(err, &refusal); refusal.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "60")
	}
	http.Error(w, fmt.Sprintf("sbx: %s: %s", target, refusal.Reason), refusal.Status)
}
