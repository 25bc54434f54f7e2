package worker

import (
	"context"
	"errors"

	"sbx/internal/match"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
)

// A heldImage stays on the worker until release is called. Its Image is nil if the job names none.
type heldImage struct {
	*tiers.Image
	release func()
	from    tiers.Images
	wanted  tiers.Wanted
}

// again returns another hold on it.
func (h heldImage) again(ctx context.Context) (_ heldImage, err error) {
	if h.release = func() {}; h.from != nil {
		h.Image, h.release, err = h.from.Open(ctx, h.wanted)
	}
	return h, err
}

// openImage returns the job's image. The time that this takes is not the job's.
func (e *Execution) openImage(ctx context.Context) (none heldImage, err error) {
	c := e.Job.Capability
	switch {
	case c.Image == "":
		return none.again(ctx)
	case match.ImagePath(c.Image):
		return none, &tiers.Refusal{Reason: "image: a worker opens no path that a job names", Hint: "submit the batch with sbx submit, which sends the image along"}
	case e.Images == nil:
		return none, errors.New("this worker cannot run images")
	}
	ctx, span := telemetry.Start(ctx, "pull image")
	defer func() { telemetry.End(span, err) }()
	wanted := tiers.Wanted{Reference: c.Image, Digest: c.Image, Uploads: e.OpenUpload}
	resolve := func() (string, error) { return e.Images.Resolve(ctx, c.Image) }
	switch {
	case match.ImageDigest(c.Image):
	case e.pin != nil:
		wanted.Digest, err = e.pin(c.Image, resolve)
	default:
		wanted.Digest, err = resolve()
	}
	if err != nil {
		return none, err
	}
	return heldImage{from: e.Images, wanted: wanted}.again(ctx)
}
