// Package client is the Go library of sbx: persistent sandboxes, batches, tools and
// the audit log, on this machine or on a fleet. Start with Open.
//
// Calls ride out a restart of the server: streams go on where they broke off, and
// nothing is submitted twice. A command or a transfer is never repeated.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"sbx/internal/api"
	"sbx/internal/input"
	"sbx/internal/telemetry"
)

const (
	// DefaultPatience is how long a call keeps trying a server that it cannot reach.
	DefaultPatience = 60 * time.Second
	// Forever is a patience that never runs out.
	Forever = time.Duration(math.MaxInt64)

	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// quietOutage is how long a server may be away before Client.Waiting hears of it.
	quietOutage = 3 * time.Second
)

// Client is a connection to a server, or to any of several that share a store.
// It is safe for concurrent use, but its fields are not.
type Client struct {
	// Patience is how long a call keeps trying a server that it cannot reach.
	Patience time.Duration
	// Waiting, if set, is called once by each call that has to try for long.
	Waiting func(error)

	http    *http.Client
	token   string
	servers []string
	current atomic.Int64 // counts the moves from one server to the next
	// home names the worker in the background that it uses, which release lets go of.
	home    string
	release func()
}

// New returns a client that reaches its server through dial, with no token.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		Protocols:   new(http.Protocols), HTTP2: api.Multiplexing(),
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &Client{Patience: DefaultPatience, servers: []string{"http://sbx"}, http: &http.Client{Transport: transport}}
}

// Close closes idle connections. Sandboxes and batches go on.
func (c *Client) Close() {
	if c.http.CloseIdleConnections(); c.release != nil {
		c.release()
	}
}

// brokenError marks a connection that failed or a body that ended early.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

// body marks its read errors, to tell them from those of whoever reads it.
type body struct{ *http.Response }

func (b body) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = brokenError{err}
	} else if err != nil {
		if fault := api.TrailingFault(b.Response); fault != nil {
			err = errorOf(fault)
		}
	}
	return n, err
}

// A request is made anew for each try.
type request struct {
	method, path string
	query        url.Values
	contentType  string
	body         io.Reader
	size         int64 // of the body, if that does not tell
}

// call sends a request and passes the body of a successful response to read. If
// the connection breaks or the server is unavailable, it does both again, with
// the next server.
func (c *Client) call(ctx context.Context, build func() request, read func(io.Reader) error) error {
	return c.retry(ctx, func(server string, reached func()) error {
		resp, err := c.open(ctx, server, build())
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		reached()
		return read(body{resp})
	})
}

// retry calls try with each server in turn, for as long as that finds them unavailable.
// try calls reached if it got somewhere, which renews the client's patience.
func (c *Client) retry(ctx context.Context, try func(server string, reached func()) error) error {
	var failingSince time.Time
	var suspicion error // which says more than that other addresses are silent
	wait, told, untrusted := firstPause, false, map[string]bool{}
	for {
		turn := c.current.Load()
		server := c.servers[turn%int64(len(c.servers))]
		err := try(server, func() { failingSince = time.Time{} })
		if ctx.Err() != nil && err != nil {
			return context.Cause(ctx)
		}
		refusal := (*Error)(nil)
		unavailable := errors.As(err, &refusal) && refusal.StatusCode >= http.StatusBadGateway && refusal.StatusCode <= http.StatusGatewayTimeout
		if !unavailable && !errors.As(err, new(brokenError)) {
			return err
		}
		c.current.CompareAndSwap(turn, turn+1)
		if distrust := distrustOf(err); distrust != nil {
			suspicion = fmt.Errorf("%s: %w", server, distrust)
			if untrusted[server] = true; len(untrusted) == len(c.servers) {
				return suspicion
			}
		}
		if !unavailable && suspicion != nil {
			err = suspicion
		} else if !unavailable {
			err = input.WithHint(fmt.Errorf("cannot reach the server: %w", err), "check that it is running, and that its address can be reached from here")
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if failing := time.Since(failingSince); failing > c.Patience {
			return err
		} else if failing > quietOutage && !told && c.Waiting != nil {
			told = true
			c.Waiting(err)
		}
		if err := pause(ctx, wait); err != nil {
			return err
		}
		wait = min(wait+wait/4, longestPause)
	}
}

// open returns a response that is a success.
func (c *Client) open(ctx context.Context, server string, r request) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, server+"/v1"+r.path+"?"+r.query.Encode(), r.body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = max(req.ContentLength, r.size)
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	if parent := telemetry.TraceParent(ctx); parent != "" {
		req.Header.Set(telemetry.Header, parent)
	}
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	resp, err := c.http.Do(req)
	if failed := (*url.Error)(nil); errors.As(err, &failed) { // its own text repeats the whole request
		return nil, brokenError{failed.Err}
	} else if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, errorOf(api.ReadFault(resp))
}

// ask makes a request without a body and decodes the answer.
func ask[T any](ctx context.Context, c *Client, method, path string, query url.Values) (answer T, err error) {
	err = c.call(ctx,
		func() request { return request{method: method, path: path, query: query} },
		func(r io.Reader) error { return json.NewDecoder(r).Decode(&answer) })
	return answer, err
}

// send makes a request with a body of JSON and decodes the answer.
func send[T any](ctx context.Context, c *Client, method, path string, value any) (answer T, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return answer, err
	}
	err = c.call(ctx,
		func() request {
			return request{method: method, path: path, contentType: "application/json", body: bytes.NewReader(data)}
		},
		func(r io.Reader) error { return json.NewDecoder(r).Decode(&answer) })
	return answer, err
}

// segment escapes a name as one element of a path, whatever dots it is made of.
func segment(name string) string { return "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
