package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"sbx/internal/lazy"
)

const mostPages = 10_000

// An id goes into paths, where ".." would name the whole group.
var plainID = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

// Create asks for a sandbox. Each Doubtful try may have made one more.
func (c *Client) Create(ctx context.Context, request Request) (Sandbox, error) {
	made, err := decode[Sandbox](c.do(ctx, http.MethodPut, c.at(nil), request))
	if err == nil && !plainID().MatchString(made.ID) {
		return Sandbox{}, fmt.Errorf("%w: %.80q is no id", ErrUnreadable, made.ID)
	}
	return made, err
}

// Get describes a sandbox.
func (c *Client) Get(ctx context.Context, id string) (Sandbox, error) {
	return decode[Sandbox](c.do(ctx, http.MethodGet, c.at(nil, id), nil))
}

// Delete succeeds also if the sandbox is gone already.
func (c *Client) Delete(ctx context.Context, id string) error {
	_, err := c.do(ctx, http.MethodDelete, c.at(nil, id), nil)
	if Status(err) == http.StatusNotFound {
		return nil
	}
	return err
}

type page struct {
	Value    []Sandbox
	NextLink string
}

// List returns the sandboxes that have a label, whether or not the service heeds the filter.
func (c *Client) List(ctx context.Context, label, value string) (all []Sandbox, _ error) {
	address := c.at(url.Values{"labels": {label + "=" + value}})
	for range mostPages {
		answer, err := c.do(ctx, http.MethodGet, address, nil)
		if bytes.HasPrefix(bytes.TrimSpace(answer), []byte("[")) {
			answer = fmt.Appendf(nil, `{"value": %s}`, answer)
		}
		p, err := decode[page](answer, err)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(p.Value, func(s Sandbox) bool { return s.Labels[label] != value || !plainID().MatchString(s.ID) })...)
		if address = p.NextLink; address == "" {
			return all, nil
		}
		// The token goes wherever the link leads.
		if next, err := url.Parse(address); err != nil || next.Scheme != c.base.Scheme || next.Hostname() != c.base.Hostname() {
			return nil, fmt.Errorf("the list of sandboxes goes on at %.200q, which is not the service", address)
		}
	}
	return nil, errors.New("the list of sandboxes has no end")
}

// Exec runs a shell command to its end, perhaps more than once.
func (c *Client) Exec(ctx context.Context, id, command string) (Outcome, error) {
	return decode[Outcome](c.do(ctx, http.MethodPost, c.at(nil, id, "executeShellCommand"), map[string]string{"command": command}))
}

// WriteFile also makes the file's folders.
func (c *Client) WriteFile(ctx context.Context, id, path string, content []byte) error {
	_, err := c.do(ctx, http.MethodPut, c.at(url.Values{"path": {path}, "createDirs": {"true"}}, id, "files"), content)
	return err
}

// ReadFile returns a file of at most 16 MiB.
func (c *Client) ReadFile(ctx context.Context, id, path string) ([]byte, error) {
	return c.do(ctx, http.MethodGet, c.at(url.Values{"path": {path}}, id, "files"), nil)
}

// EgressDecisions returns what the service has on record for a sandbox.
func (c *Client) EgressDecisions(ctx context.Context, id string) (Decisions, error) {
	log, err := decode[struct{ NetworkEgress Decisions }](c.do(ctx, http.MethodGet, c.at(nil, id, "egress-decisions"), nil))
	return log.NetworkEgress, err
}
