// Package image gets OCI images onto a worker, from a registry or from the uploads
// of a batch, with no daemon. It keeps each unpacked in the worker's cache, and
// its layers beside it for other images to share.
package image

import (
	"context"
	"net"
)

// Config is the operator's say on registries.
type Config struct {
	// Dial connects to an address while pulling from a registry. That may be another
	// host, to which the registry has referred.
	Dial func(ctx context.Context, registry, address string) (net.Conn, error)
	// Pulling is told of each image that has to be fetched.
	Pulling func(reference string, bytes int64)
}
