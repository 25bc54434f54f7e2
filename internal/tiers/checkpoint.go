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

// What can be wrong with a checkpoint. Each has a hint, and errors.Is finds it.
var (
	// ErrUnsavable is for Saver.Save when a sandbox's files pass what an archive may
	// hold. That is the job's doing.
	ErrUnsavable error = &checkpointError{
		"the sandbox's files do not fit in a checkpoint",
		"remove what is not needed, or raise resource_limits.max_disk_mb; a sparse file counts at its full length",
	}
	// ErrBadCheckpoint is for an archive that has its digest and cannot be unpacked.
	// Trying again does not help.
	ErrBadCheckpoint error = &checkpointError{"the checkpoint cannot be used", "make it again, with fewer files if it is too large"}
	// ErrCheckpointDigest is for an archive that came damaged or cut short.
	ErrCheckpointDigest error = &checkpointError{"the checkpoint has other content than its digest says", "try again, or make it again"}
)

type checkpointError struct{ reason, hint string }

func (e *checkpointError) Error() string     { return e.reason }
func (e *checkpointError) ErrorHint() string { return e.hint }

// NoCheckpoints is the answer of a tier that has no root of its own.
func NoCheckpoints() *Refusal {
	return &Refusal{
		Reason: "the landlock and process tiers can neither make a checkpoint nor start from one",
		Hint:   "use the seccomp tier (see sbx doctor)",
	}
}
