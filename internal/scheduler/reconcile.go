package scheduler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/jobs"
)

const (
	// longestAbsence is how long the sandboxes of a silent worker wait for it, if nobody asks for them.
	longestAbsence = 5 * time.Minute
	// enrolment is the longest that a new sandbox can be without its record.
	enrolment = 2 * longestWait
	// How long the record of one is kept once it has ended by itself, or was destroyed.
	endKept, destructionKept = 24 * time.Hour, time.Hour
)

// forgetBoxes drops the records of the destroyed sandboxes, or of the others, that ended long enough ago.
func (s *Scheduler) forgetBoxes(ctx context.Context, destroyed bool, after time.Duration) error {
	boxes, err := s.Queue.Boxes(ctx, destroyed)
	for _, box := range boxes {
		if err == nil && !box.Status.Live() && time.Since(box.EndedAt) > after {
			err = s.Queue.DropBox(ctx, box)
		}
	}
	return err
}

// reconcile records the ends that workers know of, and removes what they hold against
// the records. absent says since when sandboxes have been missed.
func (s *Scheduler) reconcile(ctx context.Context, absent map[string]time.Time) error {
	boxes, err := s.Queue.Boxes(ctx, false)
	if err != nil {
		return err
	}
	holds := holding(boxes)
	found := s.census(ctx, func(w jobs.Worker) bool { return w.Sandboxes > 0 || w.Home != "" || holds(w) })
	boxes = slices.DeleteFunc(boxes, func(box *queue.Box) bool { return !box.Status.Live() })
	missed := map[string]time.Time{}
	for _, box := range boxes {
		held := found[box.Worker]
		i := slices.IndexFunc(held, func(b *jobs.Sandbox) bool { return b.ID == box.ID })
		if i < 0 {
			missed[box.ID] = cmp.Or(absent[box.ID], time.Now())
		}
		if i >= 0 && !held[i].Status.Live() && held[i].Status != jobs.SandboxDestroyed || i < 0 && time.Since(missed[box.ID]) > longestAbsence {
			_, failure := s.look(ctx, box)
			err = errors.Join(err, failure)
		}
	}
	clear(absent)
	maps.Copy(absent, missed)
	for worker, held := range found {
		for _, sandbox := range held {
			if !slices.ContainsFunc(boxes, func(box *queue.Box) bool { return box.ID == sandbox.ID && box.Worker == worker }) {
				err = errors.Join(err, s.removeStray(ctx, sandbox))
			}
		}
	}
	return err
}

// removeStray has a worker remove a sandbox, if no user can reach that any more.
func (s *Scheduler) removeStray(ctx context.Context, sandbox *jobs.Sandbox) error {
	box, err := s.Queue.Box(ctx, sandbox.ID)
	switch unknown := errors.Is(err, queue.ErrNotFound); {
	case unknown && sandbox.Usage.ElapsedSeconds < enrolment.Seconds() && sandbox.Status.Live():
		return nil
	case !unknown && (err != nil || box.Status.Live() && box.Worker == sandbox.Worker):
		return err
	}
	_, err = ask[*jobs.Sandbox](ctx, s, http.MethodDelete, sandbox.Worker, "/boxes/"+sandbox.ID, nil)
	if hasCode(err, api.CodeNoSandbox) {
		return nil
	}
	return err
}
