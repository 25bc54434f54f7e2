package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"sbx/capability"
	"sbx/internal/api"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/queue"
	"sbx/jobs"
)

func (s *Scheduler) findSaved(ctx context.Context, name string) (*queue.Saved, error) {
	if err := jobspec.CheckName("checkpoint", name); err != nil {
		return nil, invalid("%w", err)
	}
	saved, err := s.Queue.Saved(ctx, name)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, fail(http.StatusNotFound, "sbx checkpoint list shows the names", "no checkpoint has the name %q", name)
	}
	return saved, err
}

func startOf(saved *queue.Saved) *api.Start {
	return &api.Start{Name: saved.Name, Object: saved.Object, SHA256: saved.SHA256, Image: saved.Image}
}

// sameImage refuses to lay a checkpoint, unless that is nil, on another root than its own.
func sameImage(saved *queue.Saved, c *capability.Capability) error {
	if saved == nil || saved.Capability.Image == c.Image {
		return nil
	}
	hint := "remove the key image"
	if saved.Capability.Image != "" {
		hint = "name the same image in the capability"
	}
	return input.WithHint(fmt.Errorf("the checkpoint %s lies on %s, and not on %s", saved.Name, cmp.Or(saved.Capability.Image, "no image"), cmp.Or(c.Image, "a worker's own folders")), hint)
}

func (s *Scheduler) listCheckpoints(w *response, r *http.Request) error {
	all, err := s.Queue.AllSaved(r.Context())
	if err != nil {
		return err
	}
	list := []jobs.Checkpoint{}
	for _, saved := range slices.Backward(all) {
		list = append(list, saved.Checkpoint)
	}
	return w.json(list)
}

func (s *Scheduler) getCheckpoint(w *response, r *http.Request) error {
	saved, err := s.findSaved(r.Context(), r.PathValue("checkpoint"))
	if err != nil {
		return err
	}
	return w.json(saved.Checkpoint)
}

// mayChange keeps a user from putting other files, and another capability, under a name that its creator trusts.
func mayChange(r *http.Request, saved *queue.Saved) error {
	if user := userOf(r); user != "" && user != saved.Creator {
		return api.NewFault(http.StatusForbidden, api.CodeRefused, fmt.Sprintf("the checkpoint %s belongs to %s", saved.Name, cmp.Or(saved.Creator, "the operator")),
			"only its creator or the operator may replace or remove it")
	}
	return nil
}

func (s *Scheduler) saveCheckpoint(w *response, r *http.Request) error {
	ctx, name := r.Context(), r.PathValue("checkpoint")
	var request api.Saving
	if err := readRequest(r.Body, &request); err != nil {
		return err
	}
	if err := jobspec.CheckName("checkpoint", name); err != nil {
		return invalid("%w", err)
	}
	taken := fail(http.StatusConflict, "choose another name, or replace that one with --force", "a checkpoint has the name %q", name)
	old, err := s.Queue.Saved(ctx, name)
	if err == nil && !request.Replace {
		return taken
	} else if err == nil {
		err = mayChange(r, old)
	}
	if err != nil && !errors.Is(err, queue.ErrNotFound) {
		return err
	}
	box, err := s.enterBox(r, request.Sandbox)
	if err != nil {
		return err
	}
	object, err := s.fetchArchive(ctx, box, name)
	if err != nil {
		return err
	}
	saved := &queue.Saved{Heritage: box.Heritage, Object: object.Name, Revision: old.Revision, Checkpoint: jobs.Checkpoint{
		Name: name, Sandbox: box.ID, Size: object.Size, SHA256: object.SHA256, Image: box.Image, Creator: userOf(r), CreatedAt: time.Now(), Capability: box.Capability,
	}}
	if err := s.Queue.PutSaved(ctx, saved); errors.Is(err, queue.ErrConflict) {
		return taken
	} else if err != nil {
		return err
	}
	// From now on the record keeps it. What these two leave undone, a later sweep does.
	if _ = s.Queue.HoldObject(ctx, object, 0); old.Object != "" {
		_ = s.sweepObjects(ctx)
	}
	return w.json(saved.Checkpoint)
}

func (s *Scheduler) fetchArchive(ctx context.Context, box *queue.Box, name string) (*queue.Object, error) {
	if err := s.room(ctx); err != nil {
		return nil, err
	}
	resp, err := s.send(ctx, http.MethodGet, workerURL(box.Worker, "/boxes/"+box.ID+"/checkpoint?name="+url.QueryEscape(name)), nil, 0) //nolint:bodyclose // it is closed below
	if err != nil {
		return nil, s.diagnose(ctx, box, err)
	}
	defer resp.Body.Close()
	return s.Queue.PutObject(ctx, s.whileRoom(ctx, readerFunc(func(p []byte) (int, error) {
		n, err := resp.Body.Read(p)
		if errors.Is(err, io.EOF) {
			if fault := api.TrailingFault(resp); fault != nil {
				return n, fault
			}
		} else if err != nil {
			return n, s.diagnose(ctx, box, err)
		}
		return n, err
	})))
}

// restoreSandbox puts one back to a checkpoint. It keeps its id, its capability and what it has spent.
func (s *Scheduler) restoreSandbox(w *response, r *http.Request) error {
	ctx := r.Context()
	var request api.Restoring
	if err := readRequest(r.Body, &request); err != nil {
		return err
	}
	saved, err := s.findSaved(ctx, request.Checkpoint)
	if err != nil {
		return err
	}
	box, err := s.enterBox(r, r.PathValue("sandbox"))
	if err != nil {
		return err
	}
	if err := sameImage(saved, box.Capability); err != nil || saved.Image != box.Image && box.Capability.Image != "" {
		return fail(http.StatusConflict, "make a new sandbox of it with sbx checkpoint restore "+saved.Name, "the checkpoint %s lies on another image than the sandbox", saved.Name)
	}
	now, err := ask[*jobs.Sandbox](ctx, s, http.MethodPost, box.Worker, "/boxes/"+box.ID+"/restore", startOf(saved))
	if err != nil {
		return s.diagnose(ctx, box, err)
	}
	return w.json(now)
}

// removeCheckpoint frees its name at once, and its archive once no batch starts from that.
func (s *Scheduler) removeCheckpoint(w *response, r *http.Request) error {
	ctx := r.Context()
	saved, err := s.findSaved(ctx, r.PathValue("checkpoint"))
	if err == nil {
		err = mayChange(r, saved)
	}
	if err == nil {
		err = s.Queue.DropSaved(ctx, saved.Name)
	}
	if err != nil {
		return err
	}
	s.audit(ctx, jobs.Event{Category: jobs.AboutCheckpoint, Action: "removed", Target: saved.Name, User: userOf(r), Allowed: true})
	_ = s.sweepObjects(ctx) // or else a later one frees it
	return w.json(saved.Checkpoint)
}
