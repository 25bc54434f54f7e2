package queue

import (
	"context"
	"encoding/hex"
	"errors"

	"sbx/jobs"
)

// Heritage is what passes from a sandbox to its checkpoints, and on to their sandboxes.
type Heritage struct {
	Env     map[string]string `json:"env,omitempty"`
	Context map[string]any    `json:"context,omitempty"`
	// Parts names the objects of an image that was sent, by their digests.
	Parts map[string]string `json:"parts,omitempty"`
}

// Box is the record of a persistent sandbox: where it is or, once known, how it
// ended. Only its worker knows the rest.
type Box struct {
	jobs.Sandbox
	Heritage
	Revision uint64 `json:"-"`
}

// key keeps those that were destroyed out of the way of listing the others.
func (b *Box) key() string {
	if b.Status == jobs.SandboxDestroyed {
		return "gone." + b.ID
	}
	return "box." + b.ID
}

// Box reads a record by an id that ValidID accepts, or returns ErrNotFound.
func (q *Queue) Box(ctx context.Context, id string) (_ *Box, err error) {
	b := &Box{}
	if b.Revision, err = q.getKey(ctx, control, "box."+id, b); errors.Is(err, ErrNotFound) {
		b.Revision, err = q.getKey(ctx, control, "gone."+id, b)
	}
	return b, err
}

// Boxes lists the records of those that were destroyed, or of all others.
func (q *Queue) Boxes(ctx context.Context, destroyed bool) ([]*Box, error) {
	pattern := "box.*"
	if destroyed {
		pattern = "gone.*"
	}
	return values(ctx, q, pattern, func(b *Box, revision uint64) { b.Revision = revision })
}

// SaveBox writes a new or changed record. It returns ErrConflict if the stored one
// has changed since it was read, unless this one says that the sandbox was destroyed.
func (q *Queue) SaveBox(ctx context.Context, b *Box) (err error) {
	if b.Status != jobs.SandboxDestroyed {
		b.Revision, err = q.swapKey(ctx, control, b.key(), b, b.Revision)
		return err
	}
	b.Heritage = Heritage{}
	if _, err := q.swapKey(ctx, control, b.key(), b, 0); err != nil && !errors.Is(err, ErrConflict) {
		return err
	}
	return q.dropKeys(ctx, control, "box."+b.ID)
}

// DropBox forgets a sandbox.
func (q *Queue) DropBox(ctx context.Context, b *Box) error { return q.dropKeys(ctx, control, b.key()) }

// subjectBoxEnded is among the subjects of links, on which a worker may publish.
var subjectBoxEnded = schedulersEnd("ended")

// BoxEnded tells the schedulers that one has ended by itself.
func (q *Queue) BoxEnded() { q.hint(subjectBoxEnded, "") }

// ListenForEndedBoxes signals BoxEnded.
func (q *Queue) ListenForEndedBoxes() (signal <-chan struct{}, stop func(), err error) {
	return q.listen(subjectBoxEnded)
}

// Saved is the record of a sandbox's checkpoint.
type Saved struct {
	jobs.Checkpoint
	Heritage
	Object   string `json:"object"` // its archive
	Revision uint64 `json:"-"`
}

func savedKey(name string) string { return "saved." + hex.EncodeToString([]byte(name)) }

// Saved reads a record, or returns ErrNotFound.
func (q *Queue) Saved(ctx context.Context, name string) (_ *Saved, err error) {
	s := &Saved{}
	s.Revision, err = q.getKey(ctx, control, savedKey(name), s)
	return s, err
}

// AllSaved lists the records, oldest first.
func (q *Queue) AllSaved(ctx context.Context) ([]*Saved, error) {
	return values(ctx, q, "saved.*", func(s *Saved, revision uint64) { s.Revision = revision })
}

// PutSaved writes a record in place of the one at its revision, or returns ErrConflict.
func (q *Queue) PutSaved(ctx context.Context, s *Saved) (err error) {
	s.Revision, err = q.swapKey(ctx, control, savedKey(s.Name), s, s.Revision)
	return err
}

// DropSaved removes a record, and leaves its objects.
func (q *Queue) DropSaved(ctx context.Context, name string) error {
	return q.dropKeys(ctx, control, savedKey(name))
}

// Start is what a worker needs of a checkpoint.
type Start struct {
	Object string `json:"object"`
	SHA256 string `json:"sha256"`
	Image  string `json:"image,omitempty"`
}

// Start returns that of the checkpoint.
func (s *Saved) Start() Start { return Start{s.Object, s.SHA256, s.Image} }
