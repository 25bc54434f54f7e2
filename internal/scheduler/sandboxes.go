package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/jobs"
)

// enterBox is findBox for a request that uses one, and with it its creator's variables, functions and money.
func (s *Scheduler) enterBox(r *http.Request, name string) (*queue.Box, error) {
	box, err := s.findBox(r.Context(), name)
	switch user := userOf(r); {
	case err != nil:
		return nil, err
	case user != "" && user != box.Creator:
		s.audit(r.Context(), jobs.Event{Level: jobs.LevelWarning, Category: jobs.AboutAccess, Action: "sandbox_refused", Target: box.Name, Sandbox: box.ID, User: user})
		return nil, api.NewFault(http.StatusForbidden, api.CodeRefused, fmt.Sprintf("the sandbox %s belongs to %s", box.ID, cmp.Or(box.Creator, "the operator")),
			"create your own, perhaps from a checkpoint of it")
	case !box.Status.Live():
		return nil, api.Ended(&box.Sandbox)
	}
	return box, nil
}

// look asks a sandbox's worker how that stands, and records an end.
func (s *Scheduler) look(ctx context.Context, box *queue.Box) (*jobs.Sandbox, error) {
	if !box.Status.Live() {
		return &box.Sandbox, nil
	}
	now, err := ask[*jobs.Sandbox](ctx, s, http.MethodGet, box.Worker, "/boxes/"+box.ID, nil)
	if errors.Is(err, errWorkerGone) || hasCode(err, api.CodeNoSandbox) {
		return s.settle(ctx, box, lost(box), true)
	} else if err != nil || now.Status.Live() {
		return now, err
	}
	return s.settle(ctx, box, now, false)
}

func lost(box *queue.Box) *jobs.Sandbox {
	end := box.Sandbox
	end.Status, end.Message, end.EndedAt = jobs.SandboxLost, fmt.Sprintf("its worker, %s, is gone", box.Worker), time.Now()
	end.ExpiresAt = time.Time{}
	return &end
}

// settle records how a sandbox ended, unless another end is on record, and returns the one that holds.
// unheard says that the end is the scheduler's own conclusion, and not the worker's word.
func (s *Scheduler) settle(ctx context.Context, box *queue.Box, end *jobs.Sandbox, unheard bool) (*jobs.Sandbox, error) {
	record := &queue.Box{Sandbox: *end, Revision: box.Revision}
	if err := s.Queue.SaveBox(ctx, record); errors.Is(err, queue.ErrConflict) {
		record, err = s.Queue.Box(ctx, box.ID)
		return &record.Sandbox, err
	} else if err != nil {
		return nil, err
	}
	if unheard {
		s.auditLoss(ctx, end)
	} else {
		_, _ = ask[*jobs.Sandbox](ctx, s, http.MethodDelete, box.Worker, "/boxes/"+box.ID, nil) // or else it forgets by itself
	}
	return end, nil
}

// auditLoss leaves alone a loss that the worker has audited, as one does that is stopped.
func (s *Scheduler) auditLoss(ctx context.Context, end *jobs.Sandbox) {
	e := jobs.Event{
		Level: jobs.LevelError, Category: jobs.AboutSandbox, Action: string(end.Status), Target: end.Name, Sandbox: end.ID, Worker: end.Worker,
		Allowed: true, Details: map[string]any{"reason": end.Message},
	}
	if last, err := s.Queue.LastEvent(ctx, end.ID); err != nil || last.Category != e.Category || last.Action != e.Action {
		s.audit(ctx, e)
	}
}

func (s *Scheduler) getSandbox(w *response, r *http.Request) error {
	box, err := s.findBox(r.Context(), r.PathValue("sandbox"))
	if err != nil {
		return err
	}
	now, err := s.look(r.Context(), box)
	if err != nil {
		return err
	}
	return w.json(now)
}

// census asks those of some workers that are alive for their sandboxes, by worker. One that does not answer is left out.
func (s *Scheduler) census(ctx context.Context, wanted func(jobs.Worker) bool) map[string][]*jobs.Sandbox {
	ctx, cancel := context.WithTimeout(ctx, longestCatchUp)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	defer asking.Wait()
	found := map[string][]*jobs.Sandbox{}
	for _, worker := range s.roster.Workers() {
		if wanted(worker) {
			asking.Go(func() {
				if list, err := ask[[]*jobs.Sandbox](ctx, s, http.MethodGet, worker.Name, "/boxes", nil); err == nil {
					mu.Lock()
					defer mu.Unlock()
					found[worker.Name] = list
				}
			})
		}
	}
	return found
}

func holding(boxes []*queue.Box) func(jobs.Worker) bool {
	names := map[string]bool{}
	for _, box := range boxes {
		names[box.Worker] = names[box.Worker] || box.Status.Live()
	}
	return func(w jobs.Worker) bool { return names[w.Name] }
}

// listSandboxes shows one whose worker is silent as lost, but leaves that worker time to come back.
func (s *Scheduler) listSandboxes(w *response, r *http.Request) error {
	boxes, err := s.Queue.Boxes(r.Context(), false)
	if err == nil && len(boxes) > 0 {
		err = s.roster.Settle(r.Context())
	}
	if err != nil {
		return err
	}
	found, list := s.census(r.Context(), holding(boxes)), []*jobs.Sandbox{}
	for _, box := range boxes {
		held, answered := found[box.Worker]
		switch i := slices.IndexFunc(held, func(b *jobs.Sandbox) bool { return b.ID == box.ID }); {
		case !box.Status.Live():
			list = append(list, &box.Sandbox)
		case !answered:
			list = append(list, lost(box))
		case i >= 0 && held[i].Status != jobs.SandboxDestroyed: // else it is being destroyed
			list = append(list, held[i])
		}
	}
	slices.SortStableFunc(list, func(a, b *jobs.Sandbox) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return w.json(list)
}

// destroySandbox may be repeated. A worker that is out of reach removes the sandbox when it is back.
func (s *Scheduler) destroySandbox(w *response, r *http.Request) error {
	box, err := s.findBox(r.Context(), r.PathValue("sandbox"))
	if err != nil {
		return err
	}
	// It goes on without its client: a sandbox that is gone while its record is live would pass for lost.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), longestAbsence)
	defer cancel()
	if box.Status.Live() {
		if last, err := ask[*jobs.Sandbox](ctx, s, http.MethodDelete, box.Worker, "/boxes/"+box.ID, nil); err == nil {
			box.Sandbox = *last
		}
	}
	if box.Status = jobs.SandboxDestroyed; box.EndedAt.IsZero() {
		box.EndedAt, box.ExpiresAt = time.Now(), time.Time{}
	}
	if err := s.Queue.SaveBox(ctx, box); err != nil {
		return err
	}
	return w.json(box.Sandbox)
}
