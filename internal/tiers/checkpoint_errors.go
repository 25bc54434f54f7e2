package tiers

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
