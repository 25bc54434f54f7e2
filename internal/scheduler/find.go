package scheduler

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/api"
	"sbx/internal/queue"
)

// find resolves the batch in a request's path.
func (s *Scheduler) find(r *http.Request) (*queue.Batch, error) {
	return s.findBatch(r.Context(), r.PathValue("batch"))
}

// findBatch resolves a batch's id, its name (the newest run), or a unique prefix of its id.
func (s *Scheduler) findBatch(ctx context.Context, name string) (*queue.Batch, error) {
	if queue.ValidID(name) {
		if batch, err := s.Queue.Batch(ctx, name); !errors.Is(err, queue.ErrNotFound) {
			return batch, err
		}
	}
	batches, err := s.Queue.Batches(ctx)
	if err != nil {
		return nil, err
	}
	var matches []*queue.Batch
	for _, batch := range batches {
		if batch.Settings.Name == name {
			return batch, nil
		}
		if strings.HasPrefix(batch.ID, name) {
			matches = append(matches, batch)
		}
	}
	switch len(matches) {
	case 0:
		hint := "sbx status lists the batches"
		if box, err := s.findBox(ctx, name); err == nil && box.Status.Live() {
			hint = "that is a persistent sandbox; see sbx inspect, sbx destroy and sbx audit --sandbox"
		} else if s.Fleet == nil {
			hint += " of this machine; for those of a server, set SBX_TOKEN"
		}
		return nil, fail(http.StatusNotFound, hint, "no batch has the id or name %q", name)
	case 1:
		return matches[0], nil
	}
	return nil, fail(http.StatusConflict, "give more of the id", "%d batches have an id that starts with %q", len(matches), name)
}

// findRef resolves the job_id in a request's path.
func (s *Scheduler) findRef(r *http.Request) (l ledger, _ queue.Ref, _ error) {
	missing := fail(http.StatusNotFound, "", "no job has the job_id %q", r.PathValue("job"))
	ref, ok := queue.ParseRef(r.PathValue("job"))
	if !ok {
		return l, ref, missing
	}
	batch, err := s.Queue.Batch(r.Context(), ref.Batch)
	if errors.Is(err, queue.ErrNotFound) || err == nil && ref.Index >= batch.Total {
		return l, ref, missing
	} else if err == nil {
		l, err = s.ledgerOf(r.Context(), batch)
	}
	return l, ref, err
}

// findBox resolves a sandbox's id, its name (the newest to have it), or a unique prefix of its id.
func (s *Scheduler) findBox(ctx context.Context, name string) (*queue.Box, error) {
	if name == "" { // which is the name of every unnamed one, and a prefix of every id
		return nil, fail(http.StatusBadRequest, "give a sandbox's id or name", "the sandbox_id is empty")
	} else if queue.ValidID(name) {
		if box, err := s.Queue.Box(ctx, name); !errors.Is(err, queue.ErrNotFound) {
			return box, err
		}
	}
	for _, destroyed := range []bool{false, true} {
		boxes, err := s.Queue.Boxes(ctx, destroyed)
		if err != nil {
			return nil, err
		}
		if named := slices.DeleteFunc(slices.Clone(boxes), func(b *queue.Box) bool { return b.Name != name }); len(named) > 0 {
			return slices.MaxFunc(named, func(a, b *queue.Box) int { return a.CreatedAt.Compare(b.CreatedAt) }), nil
		}
		if boxes = slices.DeleteFunc(boxes, func(b *queue.Box) bool { return !strings.HasPrefix(b.ID, name) }); len(boxes) == 1 && !destroyed {
			// A name that was destroyed a moment ago must not come to mean another's id.
			if gone, err := s.Queue.Boxes(ctx, true); err != nil || !slices.ContainsFunc(gone, func(b *queue.Box) bool { return b.Name == name }) {
				return boxes[0], err
			}
		} else if len(boxes) > 1 && !destroyed {
			return nil, fail(http.StatusConflict, "give more of the id", "%d sandboxes have an id that starts with %q", len(boxes), name)
		}
	}
	return nil, api.NewFault(http.StatusNotFound, api.CodeNoSandbox, "unknown sandbox id: "+name, "sbx list shows the sandboxes")
}
