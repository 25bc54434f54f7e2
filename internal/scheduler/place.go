package scheduler

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"sbx/capability"
	"sbx/internal/api"
	"sbx/internal/decide"
	"sbx/internal/fit"
	"sbx/internal/jobspec"
	"sbx/internal/match"
	"sbx/internal/queue"
	"sbx/jobs"
)

// usualWait is how long a new sandbox waits for a worker that has room.
const usualWait = 10 * time.Second

// createSandbox makes one under an id of the client's choice, so repeating the request is harmless.
func (s *Scheduler) createSandbox(w *response, r *http.Request) error {
	ctx, id := r.Context(), r.PathValue("sandbox")
	var request api.Creation
	if err := readRequest(r.Body, &request); err != nil {
		return err
	}
	if !queue.ValidID(id) {
		return invalid("a sandbox id is twelve hexadecimal digits, not %q", id)
	}
	if _, err := s.Queue.Box(ctx, id); err == nil {
		return s.getSandbox(w, r)
	} else if !errors.Is(err, queue.ErrNotFound) {
		return err
	}
	if request.Home != "" && userOf(r) != "" { // such a worker has the operator's own keys and paths
		return fail(http.StatusForbidden, "leave out home", "only the operator may use a worker in the background")
	}
	spec, err := s.placementOf(ctx, &request)
	if err == nil {
		err = s.nameIsFree(ctx, spec.Name)
	}
	if err != nil {
		return err
	}
	wait := usualWait
	if request.WaitSeconds != nil {
		wait = time.Duration(min(*request.WaitSeconds, 1e6) * float64(time.Second))
	}
	made, err := s.place(ctx, id, spec, request.Home, time.Now().Add(wait))
	if err != nil {
		return err
	}
	if err := s.enrol(ctx, made, spec); errors.Is(err, queue.ErrConflict) {
		return s.getSandbox(w, r)
	} else if err != nil {
		return err
	}
	return w.json(made)
}

// placementOf checks a request, and fills in what its checkpoint gives.
func (s *Scheduler) placementOf(ctx context.Context, request *api.Creation) (*api.Placement, error) {
	spec := &api.Placement{Sandbox: request.Sandbox, CallerEnv: request.CallerEnv, Toolbox: request.Toolbox}
	spec.Capability = capability.Default()
	var saved *queue.Saved
	if spec.From != "" {
		var err error
		if saved, err = s.findSaved(ctx, spec.From); err != nil {
			return nil, err
		}
		spec.Capability, spec.Start, spec.Parts = new(*saved.Capability), startOf(saved), saved.Parts
		spec.Env, spec.Context = over(saved.Env, spec.Env), over(saved.Context, spec.Context)
	}
	if err := layOver(spec.Capability, request.Capability); err != nil {
		return nil, invalid("capability: %w", err)
	}
	c := spec.Capability
	if err := cmp.Or(spec.Validate(), jobspec.ValidateToolbox(spec.Toolbox), checkEnv(spec.CallerEnv), sameImage(saved, c)); err != nil {
		return nil, invalid("%w", err)
	}
	if err := decide.Refusal(c); err != nil {
		return nil, invalid("%w", err)
	}
	if saved == nil && len(request.Parts) > 0 {
		var err error
		if spec.Parts, err = s.holdUploads(ctx, request.Parts); err != nil {
			return nil, err
		}
	}
	if match.ImagePath(c.Image) || match.ImageDigest(c.Image) && spec.Parts[strings.TrimPrefix(c.Image, "sha256:")] == "" {
		return nil, invalid("the image %s was not sent", c.Image)
	}
	return spec, nil
}

// layOver sets the keys that some JSON has. Decoding reuses the entries of a list,
// so one that is given is emptied first.
func layOver(c *capability.Capability, keys []byte) error {
	if len(keys) == 0 {
		return nil
	}
	var given capability.Capability
	if err := decodeStrictly(bytes.NewReader(keys), largestRequest, &given); err != nil {
		return err
	}
	if given.Egress != nil {
		c.Egress = nil
	}
	if given.Rules != nil {
		c.Rules = nil
	}
	if given.Filesystem.Mounts != nil {
		c.Filesystem.Mounts = nil
	}
	return decodeStrictly(bytes.NewReader(keys), largestRequest, c)
}

func over[V any](under, own map[string]V) map[string]V {
	both := maps.Collect(maps.All(under))
	maps.Copy(both, own)
	return both
}

func (s *Scheduler) nameIsFree(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	boxes, err := s.Queue.Boxes(ctx, false)
	for _, box := range boxes {
		if box.Name != name {
			continue
		}
		if now, err := s.look(ctx, box); err != nil {
			return err
		} else if now.Status.Live() {
			return fail(http.StatusConflict, "choose another, or destroy that one", "the sandbox %s has the name %q", box.ID, name)
		}
	}
	return err
}

// place asks the workers that fit, roomiest first, until one has made the sandbox.
func (s *Scheduler) place(ctx context.Context, id string, spec *api.Placement, home string, deadline time.Time) (*jobs.Sandbox, error) {
	if err := s.roster.Settle(ctx); err != nil {
		return nil, err
	}
	for auto := spec.Capability.Tier == capability.TierAuto; ; {
		workers := serving(&queue.Batch{ID: id, Home: home, Local: home != ""}, s.roster.Workers())
		if auto {
			spec.Capability.Tier = strongest(spec.Capability, offered(workers))
		}
		needs := fit.WithoutTools(spec.Toolbox, fit.Needs(spec.Job()))
		fitting := slices.DeleteFunc(slices.Clone(workers), func(w jobs.Worker) bool { return !fit.Meets(w.Offer, needs) })
		rand.Shuffle(len(fitting), func(i, j int) { fitting[i], fitting[j] = fitting[j], fitting[i] })
		slices.SortStableFunc(fitting, func(a, b jobs.Worker) int { return cmp.Compare(b.MemoryMB-b.ReservedMB, a.MemoryMB-a.ReservedMB) })
		var failure error
		for _, worker := range fitting {
			made, err := ask[*jobs.Sandbox](ctx, s, http.MethodPut, worker.Name, "/boxes/"+id, spec)
			if fault := (*api.Fault)(nil); err == nil || errors.As(err, &fault) && fault.Code != api.CodeNoRoom && fault.Status < http.StatusInternalServerError {
				return made, err
			} else if !hasCode(err, api.CodeNoRoom) && !errors.Is(err, errWorkerGone) {
				failure = fmt.Errorf("on the worker %s: %w", worker.Name, err)
			}
		}
		switch late := time.Now().After(deadline); {
		case failure != nil:
			return nil, failure
		case len(fitting) == 0 && slices.ContainsFunc(workers, func(w jobs.Worker) bool { return slices.Contains(w.Probing, needs.Tier) }):
			// A probe has a deadline of its own.
		case len(fitting) == 0 && (late || len(workers) > 0):
			wait := noWorker(needs, workers)
			return nil, api.NewFault(http.StatusConflict, api.CodeRefused, strings.Replace(wait.Reason, "they need", "the sandbox needs", 1), wait.Hint)
		case late:
			return nil, api.NewFault(http.StatusTooManyRequests, api.CodeNoRoom, fmt.Sprintf("no worker has %d MB to set aside for the sandbox", needs.MemoryMB),
				"destroy some (sbx list), or lower resource_limits.max_memory_mb or reserve_memory_mb")
		}
		select {
		case <-time.After(recheck):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// enrol records a sandbox that a worker has made, or else has that removed.
func (s *Scheduler) enrol(ctx context.Context, made *jobs.Sandbox, spec *api.Placement) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestWait)
	defer cancel()
	if spec.Name != "" {
		s.naming.Lock()
		defer s.naming.Unlock()
	}
	other, err := s.Queue.Box(ctx, made.ID)
	if err == nil {
		err = queue.ErrConflict
	} else if err = s.nameIsFree(ctx, spec.Name); err == nil {
		err = s.Queue.SaveBox(ctx, &queue.Box{Sandbox: *made, Heritage: queue.Heritage{Env: spec.Env, Context: spec.Context, Parts: spec.Parts}})
		if errors.Is(err, queue.ErrConflict) {
			other, _ = s.Queue.Box(ctx, made.ID)
		}
	}
	if err != nil && other.Worker != made.Worker {
		_, _ = ask[*jobs.Sandbox](ctx, s, http.MethodDelete, made.Worker, "/boxes/"+made.ID, nil) // or else reconcile does
	}
	return err
}
