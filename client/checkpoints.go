package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"sbx/internal/api"
	"sbx/jobs"
)

// Save stores the sandbox's files as a checkpoint. A name that is taken is an error, unless replace is set.
func (s *Sandbox) Save(ctx context.Context, name string, replace bool) (*jobs.Checkpoint, error) {
	r := request{method: http.MethodPut, path: "/checkpoints" + segment(name), contentType: "application/json"}
	reply, err := s.once(ctx, r, func(w io.Writer) error { return json.NewEncoder(w).Encode(api.Saving{Sandbox: s.ID, Replace: replace}) })
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	saved := &jobs.Checkpoint{}
	return saved, json.NewDecoder(reply).Decode(saved)
}

// Restore kills the sandbox's processes, and puts its files back to a checkpoint. It keeps
// its id, its capability and what it has spent. For a new sandbox, see SandboxOptions.From.
func (s *Sandbox) Restore(ctx context.Context, checkpoint string) error {
	_, err := send[jobs.Sandbox](ctx, s.c, http.MethodPost, s.path()+"/restore", api.Restoring{Checkpoint: checkpoint})
	return err
}

// Checkpoints lists all, newest first.
func (c *Client) Checkpoints(ctx context.Context) ([]jobs.Checkpoint, error) {
	return ask[[]jobs.Checkpoint](ctx, c, http.MethodGet, "/checkpoints", nil)
}

// Checkpoint returns one by its name.
func (c *Client) Checkpoint(ctx context.Context, name string) (*jobs.Checkpoint, error) {
	return ask[*jobs.Checkpoint](ctx, c, http.MethodGet, "/checkpoints"+segment(name), nil)
}

// RemoveCheckpoint deletes one. Sandboxes and batches that have started from it go on.
func (c *Client) RemoveCheckpoint(ctx context.Context, name string) error {
	_, err := ask[*jobs.Checkpoint](ctx, c, http.MethodDelete, "/checkpoints"+segment(name), nil)
	return err
}
