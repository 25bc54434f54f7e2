package worker

import (
	"context"
	"errors"
	"strings"

	"sbx/capability"
	"sbx/telemetry"
	"sbx/tiers"
)

// openImage returns the job's image, or nil if it names none. The time that this
// takes is not the job's.
func (e *Execution) openImage(ctx context.Context) (_ *tiers.Image, release func(), err error) {
	c := e.Job.Capability
	switch {
	case c.Image == "":
		return nil, func() {}, nil
	case c.LocalImage():
		return nil, nil, &tiers.Refusal{Reason: "image: a worker opens no path that a job names", Hint: "submit the batch with sbx submit, which sends the image along"}
	case e.Images == nil:
		return nil, nil, errors.New("this worker cannot run images")
	}
	ctx, span := telemetry.Start(ctx, "pull image")
	defer func() { telemetry.End(span, err) }()
	wanted := tiers.Wanted{Reference: c.Image, Digest: c.Image, Uploads: e.OpenUpload}
	resolve := func() (string, error) { return e.Images.Resolve(ctx, c.Image) }
	switch {
	case c.SentImage():
	case e.Pin != nil:
		wanted.Digest, err = e.Pin(c.Image, resolve)
	default:
		wanted.Digest, err = resolve()
	}
	if err != nil {
		return nil, nil, err
	}
	return e.Images.Open(ctx, wanted)
}

// imageHint names what a failed job may have expected from Docker.
func imageHint(c *capability.Capability, stderr string) string {
	switch {
	case c.Image == "":
	case c.Filesystem.Mode == capability.ReadOnly && strings.Contains(stderr, "Read-only file system"):
		return "an image is read-only unless filesystem_config.mode is read_write"
	case c.User == "" && strings.Contains(stderr, "Permission denied"):
		return "a job is nobody unless it or its image names a user; `user: root` may change the image's files"
	}
	return ""
}
