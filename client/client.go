// Package client calls the HTTP API of sbx. Calls ride out a restart of the
// server: streams go on where they broke off, and nothing is submitted twice.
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
	"sbx/telemetry"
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
}

// New returns a client that reaches its server through dial, with no token.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{Patience: DefaultPatience, servers: []string{"http://sbx"}, http: &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}}}
}

// Close closes idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Error is the server's refusal of a request, or its own failure.
type Error struct {
	StatusCode int // as in HTTP
	Message    string
	Hint       string
}

func (e *Error) Error() string { return e.Message }

// ErrorHint says what the user can do, if the server knew.
func (e *Error) ErrorHint() string { return e.Hint }

// brokenError marks a connection that failed or a body that ended early.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

// body marks its read errors, to tell them from those of whoever reads it.
type body struct{ io.Reader }

func (b body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = brokenError{err}
	}
	return n, err
}

// A request is made anew for each try.
type request struct {
	method, path string
	query        url.Values
	contentType  string
	body         io.Reader
}

// call sends a request and passes the body of a successful response to read. If
// the connection breaks or the server is unavailable, it does both again, with
// the next server.
func (c *Client) call(ctx context.Context, build func() request, read func(io.Reader) error) error {
	var failingSince time.Time
	var suspicion error // which says more than that other addresses are silent
	wait, told, untrusted := firstPause, false, map[string]bool{}
	for {
		turn := c.current.Load()
		server := c.servers[turn%int64(len(c.servers))]
		err := c.try(ctx, server, build(), func(r io.Reader) error {
			failingSince = time.Time{} // it got somewhere
			return read(r)
		})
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

func (c *Client) try(ctx context.Context, server string, r request, read func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, r.method, server+"/v1"+r.path+"?"+r.query.Encode(), r.body)
	if err != nil {
		return err
	}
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
		return brokenError{failed.Err}
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return read(body{resp.Body})
	}
	problem := api.Problem{Error: resp.Status}
	_ = json.NewDecoder(resp.Body).Decode(&problem) // the status line will do otherwise
	return &Error{StatusCode: resp.StatusCode, Message: problem.Error, Hint: problem.Hint}
}

// ask makes a request without a body and decodes the answer.
func ask[T any](ctx context.Context, c *Client, method, path string, query url.Values) (answer T, err error) {
	err = c.call(ctx,
		func() request { return request{method: method, path: path, query: query} },
		func(r io.Reader) error { return json.NewDecoder(r).Decode(&answer) })
	return answer, err
}

// send makes a request with a body of JSON and decodes the answer.
func send[T any](ctx context.Context, c *Client, path string, value any) (answer T, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return answer, err
	}
	err = c.call(ctx,
		func() request {
			return request{method: http.MethodPost, path: path, contentType: "application/json", body: bytes.NewReader(data)}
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
