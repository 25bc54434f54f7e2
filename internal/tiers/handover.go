package tiers

// A Handover makes a sandbox that of a grader. It gets some folders as a job left
// them, and all else as that job first found it. It also gets Info.Grader, which is
// what its WriteFile and Files work on, in place of the workspace.
//
// What the job left costs it no disk space. If that cannot be handed over, the
// error is ErrUnsavable or ErrBadCheckpoint.
type Handover struct {
	// From is the job's sandbox, with its processes killed. It is of the same tier,
	// image and checkpoint, serves one handover, and may be closed after that. If it
	// is nil, nothing is handed over.
	From Sandbox `json:"-"`
	// Folders are its Info.Kept, or else "/" for all that a checkpoint would hold.
	// From the former, links that could lead to Info.Grader are left out.
	Folders []string
}

// Whole reports whether all that the job changed is handed over.
func (h *Handover) Whole() bool { return len(h.Folders) == 1 && h.Folders[0] == "/" }
