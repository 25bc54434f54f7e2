// Package client calls the HTTP API of sbx. Calls ride out a restart of the
// server: streams go on where they broke off, and nothing is submitted twice.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sbx/internal/api"
)

const (
	// patience is how long a call keeps trying a server that it cannot reach.
	patience   = 60 * time.Second
	retryPause = 10 * time.Millisecond
)

// Client is a connection to one server. It is safe for concurrent use.
type Client struct{ http *http.Client }

// New returns a client that reaches its server through dial.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{http: &http.Client{Transport: &http.Transport{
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
// the connection breaks, it does both again.
func (c *Client) call(ctx context.Context, build func() request, read func(io.Reader) error) error {
	var failingSince time.Time
	for {
		began := time.Now()
		err := c.try(ctx, build(), read)
		if ctx.Err() != nil && err != nil {
			return context.Cause(ctx)
		}
		if !errors.As(err, new(brokenError)) {
			return err
		}
		if failingSince.IsZero() || time.Since(began) > time.Second { // it got somewhere
			failingSince = time.Now()
		}
		if time.Since(failingSince) > patience {
			return fmt.Errorf("cannot reach the server: %w", err)
		}
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

func (c *Client) try(ctx context.Context, r request, read func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, r.method, "http://sbx/v1"+r.path+"?"+r.query.Encode(), r.body)
	if err != nil {
		return err
	}
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return brokenError{err}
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
