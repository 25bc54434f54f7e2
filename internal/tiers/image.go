package tiers

import (
	"context"
	"fmt"
	"io"
	"strings"
)

// Image is an OCI image that is unpacked on the worker.
type Image struct {
	// Digest is that of its manifest for the worker's architecture.
	Digest string
	// Root is the folder that holds its files, with no links on the way there. Nothing
	// may change them, and no other image is ever at the same path.
	Root string

	// These are from the image's configuration.
	Env           []string
	User, Workdir string

	// Unowned says that its files have no owners of their own, and so are the job's.
	Unowned bool
}

// Images gets images onto a worker. It is safe for concurrent use. What a registry
// or an image is to blame for is a *PullError.
type Images interface {
	// Resolve returns the digest that a registry's reference stands for now. It may
	// be that of an index, which lists an image for each architecture.
	Resolve(ctx context.Context, reference string) (digest string, _ error)
	// Open returns an image, and fetches it if need be. It stays until release is called.
	Open(context.Context, Wanted) (_ *Image, release func(), _ error)
}

// Wanted names an image.
type Wanted struct {
	// Reference is as in the capability. If it is the digest itself, the image's parts are in Uploads.
	Reference, Digest string
	Uploads           func(sha256 string) io.Reader
}

// PullError says why an image could not be fetched, or cannot be run.
type PullError struct {
	Reference string
	Err       error
	Hint      string
	// Lasting is set if trying again will not help.
	Lasting bool
}

func (e *PullError) Error() string {
	if strings.HasPrefix(e.Reference, "sha256:") { // it is here
		return fmt.Sprintf("cannot use the image %s: %v", e.Reference, e.Err)
	}
	return fmt.Sprintf("cannot pull the image %s: %v", e.Reference, e.Err)
}

func (e *PullError) Unwrap() error { return e.Err }

// ErrorHint says what to change.
func (e *PullError) ErrorHint() string { return e.Hint }
