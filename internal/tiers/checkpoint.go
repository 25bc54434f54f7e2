package tiers

import (
	"context"
	"io"
)

// A Saver is a sandbox whose files can become a checkpoint.
type Saver interface {
	// Save writes an archive of all that the sandbox has beyond its root: the
	// checkpoint that it started from, and what has changed since in its private
	// folders. Processes may be running. The archive must not be trusted.
	Save(ctx context.Context, archive io.Writer) error
}

// A Rewinder is a Saver that may also have the memory of a checkpoint that it made.
type Rewinder interface {
	// Rewind goes back to the checkpoint of that digest, and reports whether it could.
	// After an error the sandbox may be part of the way there.
	Rewind(ctx context.Context, sha256 string) (bool, error)
}

// Checkpoint is an archive from Saver.Save, for a sandbox to start from. Any
// tier with a root of its own can use that of any other, on the same image.
type Checkpoint struct {
	// SHA256 is the archive's digest in hex. A tier checks it, and may keep what it
	// has unpacked under that name.
	SHA256 string
	// Open reads the archive.
	Open func() io.Reader `json:"-"`
}
