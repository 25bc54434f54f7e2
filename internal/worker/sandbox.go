package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
)

// open gets the job's sandbox, which lasts until remove is first called.
func (e *Execution) open(ctx context.Context) (_ tiers.Sandbox, remove func(), _ error) {
	if err := decide.Refusal(e.Job.Capability); err != nil {
		return nil, nil, &tiers.Refusal{Reason: err.Error(), Hint: input.HintOf(err)}
	}
	if e.Tier == nil {
		return nil, nil, fmt.Errorf("this worker does not offer the %s tier", e.Job.Capability.Tier)
	}
	image, err := e.openImage(ctx)
	if err != nil {
		return nil, nil, err
	}
	sandbox, err := e.create(ctx, image)
	if err != nil {
		image.release()
		return nil, nil, fmt.Errorf("create the sandbox: %w", err)
	}
	return sandbox, sync.OnceFunc(func() {
		defer image.release()
		if err := sandbox.Close(); err != nil { // the verdict stands
			e.Log.WarnContext(ctx, "cannot remove a sandbox", "job_id", e.JobID, "error", err)
		}
	}), nil
}

func (e *Execution) create(ctx context.Context, image heldImage) (sandbox tiers.Sandbox, err error) {
	ctx, span := telemetry.Start(ctx, "start sandbox")
	defer func(start time.Time) {
		telemetry.End(span, err)
		startTime.Record(ctx, time.Since(start).Seconds(), telemetry.Tier.String(string(e.Tier.Name())))
	}(time.Now())
	tier := e.Tier
	spec := tiers.Spec{Capability: e.Job.Capability, Image: image.Image, Checkpoint: e.checkpoint, Handover: e.handover, Lasting: e.lasting, Caller: e.Caller, AllowedPaths: e.allowedPaths}
	if spec.Provided, err = e.Network.shared.Provided(spec.Capability); err != nil {
		return nil, err
	}
	another := func(ctx context.Context) (tiers.Sandbox, func(), error) {
		held, err := image.again(ctx)
		if err != nil {
			return nil, nil, err
		}
		spec := spec
		spec.Image = held.Image
		sandbox, err := tier.Create(ctx, spec)
		if err != nil {
			held.release()
		}
		return sandbox, held.release, err
	}
	if spare := e.stock.take(ctx, spec, e.waiting, another); spare != nil {
		return spare, nil
	}
	return tier.Create(ctx, spec)
}
