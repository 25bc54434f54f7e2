package client

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"time"

	"sbx/capability"
	"sbx/internal/api"
	"sbx/internal/decide"
	"sbx/internal/imagefile"
	"sbx/internal/jobspec"
	"sbx/internal/match"
	"sbx/jobs"
)

// Sandbox is a handle on a persistent sandbox. It is safe for concurrent use.
type Sandbox struct {
	// ID is its id, or whatever was given to Client.Sandbox.
	ID string

	c    *Client
	user string
}

// SandboxOptions describe a new sandbox. The zero value gives the default capability.
type SandboxOptions struct {
	// Name, if given, can stand for the id, and no other live sandbox may have it.
	Name string
	// From names a checkpoint to start from. Its capability, variables and context
	// hold for the new sandbox, unless they are given here.
	From string
	// Capability is nil for the default. Its image may be a path on this machine.
	Capability *capability.Capability
	// Env and Context are those of every command, and lie under its own.
	Env     map[string]string
	Context map[string]any
	// Labels and Requires are as in jobs.Job.
	Labels, Requires map[string]string
	// Idle is how long it lasts unused. Zero means jobs.DefaultIdle.
	Idle time.Duration
	// Toolbox, from ServeTools, has functions that its tool_allowlist may name.
	Toolbox *jobs.Toolbox
	// Wait is how long to wait for a worker that has room. Zero means ten seconds.
	Wait time.Duration
}

func randomHex(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random) // it never fails
	return hex.EncodeToString(random)
}

// CreateSandbox makes one, which lasts until it is destroyed or has been idle for too long.
func (c *Client) CreateSandbox(ctx context.Context, o SandboxOptions) (*Sandbox, error) {
	request, err := c.SandboxRequest(ctx, o)
	if err != nil {
		return nil, err
	}
	made, err := send[jobs.Sandbox](ctx, c, http.MethodPut, "/sandboxes/"+randomHex(6), request)
	if err != nil {
		return nil, err
	}
	return c.Sandbox(made.ID), nil
}

// SandboxRequest returns the body of the API's request for a new sandbox, for
// a program that sends that itself. It uploads an image that is on disk.
func (c *Client) SandboxRequest(ctx context.Context, o SandboxOptions) (json.RawMessage, error) {
	request := api.Creation{Toolbox: o.Toolbox, Home: c.home, Sandbox: jobspec.Sandbox{
		Name: o.Name, From: o.From, Env: o.Env, Context: o.Context, Labels: o.Labels, Requires: o.Requires, IdleSeconds: o.Idle.Seconds(),
	}}
	if o.Wait != 0 {
		request.WaitSeconds = new(o.Wait.Seconds())
	}
	var err error
	switch {
	case o.Capability != nil:
		own := *o.Capability
		if request.Parts, err = c.sendImage(ctx, &own); err == nil {
			request.Capability, err = json.Marshal(own)
		}
		request.CallerEnv = Inherited(&own)
	case o.From != "":
		var saved *jobs.Checkpoint
		if saved, err = c.Checkpoint(ctx, o.From); err == nil {
			request.CallerEnv = Inherited(saved.Capability)
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(request)
}

// Inherited returns the variables of this process that a capability lets a job on any machine have.
func Inherited(c *capability.Capability) map[string]string {
	env := map[string]string{}
	for _, item := range os.Environ() {
		name, value, _ := strings.Cut(item, "=")
		env[name] = value
	}
	maps.DeleteFunc(env, func(name, _ string) bool { return decide.MachineBound(name) })
	return decide.Inherit(c, env)
}

// sendImage uploads what the server lacks of an image on disk, and names that by its digest.
func (c *Client) sendImage(ctx context.Context, own *capability.Capability) (parts []string, _ error) {
	if !match.ImagePath(own.Image) {
		return nil, nil
	}
	image, err := imagefile.Open(own.Image)
	if err != nil {
		return nil, own.Locate("image", err)
	}
	defer image.Close()
	own.Image = image.Digest
	for sum := range image.Parts() {
		_, err := ask[api.Empty](ctx, c, http.MethodGet, "/uploads/"+sum, nil)
		if refusal := (*Error)(nil); errors.As(err, &refusal) && refusal.StatusCode == http.StatusNotFound {
			err = c.call(ctx, func() request {
				return request{method: http.MethodPut, path: "/uploads/" + sum, contentType: "application/octet-stream", body: struct{ io.Reader }{image.Part(sum)}}
			}, discard)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, sum)
	}
	return parts, nil
}

func discard(r io.Reader) error {
	_, err := io.Copy(io.Discard, r)
	return err
}

// Sandbox returns the handle for an id, a unique prefix of one, or a name. It asks the server nothing.
func (c *Client) Sandbox(id string) *Sandbox { return &Sandbox{ID: id, c: c} }

// Sandboxes lists those that were not destroyed, newest first.
func (c *Client) Sandboxes(ctx context.Context) ([]jobs.Sandbox, error) {
	return ask[[]jobs.Sandbox](ctx, c, http.MethodGet, "/sandboxes", nil)
}

// As returns a handle whose commands and transfers are another user's. See jobs.Exec.
func (s *Sandbox) As(user string) *Sandbox { return &Sandbox{ID: s.ID, c: s.c, user: user} }

func (s *Sandbox) path() string { return "/sandboxes" + segment(s.ID) }

// Inspect returns the sandbox as it stands, also for a while after it has ended.
func (s *Sandbox) Inspect(ctx context.Context) (*jobs.Sandbox, error) {
	return ask[*jobs.Sandbox](ctx, s.c, http.MethodGet, s.path(), nil)
}

// Destroy kills its processes and removes its files. It may be repeated.
func (s *Sandbox) Destroy(ctx context.Context) error {
	_, err := ask[*jobs.Sandbox](ctx, s.c, http.MethodDelete, s.path(), nil)
	return err
}
