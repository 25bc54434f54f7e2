package queue

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"sbx/jobs"
)

// Checkpoint is the fold of a batch's records up to Seq, together with how far
// admission has got. The two are written at once, so they always agree.
type Checkpoint struct {
	Round  int                 `json:"round"`
	Seq    uint64              `json:"seq"`
	Counts map[jobs.Status]int `json:"counts"`
	Spent  jobs.Spend          `json:"spent"`

	// Cursors has one for each class, so that jobs which no worker fits hold up no others.
	Cursors []Cursor `json:"cursors"`
	// Outstanding holds the admitted jobs that have no result, by index.
	Outstanding map[int]*Admitted `json:"outstanding"`
	// Early holds the jobs past their cursor that have a result already, such as
	// those that were cancelled one by one.
	Early IndexSet `json:"early"`
	// Rest, once set, is the status of all other jobs of the round that are past
	// their cursor. They have no records of it.
	Rest jobs.Status `json:"rest,omitempty"`

	Cancelled  bool      `json:"cancelled,omitempty"` // the round was, as a whole
	FinishedAt time.Time `json:"finished_at,omitzero"`

	revision uint64
}

// Cursor says how far the jobs of one class have been admitted.
type Cursor struct {
	Next int `json:"next"` // none from this index on has been
	Left int `json:"left"` // how many of those have yet to be
}

// NewCheckpoint returns the checkpoint of a round at its start.
func NewCheckpoint(round Round) *Checkpoint {
	c := &Checkpoint{
		Round: round.Number, Seq: round.Seq, Spent: round.Spent,
		Counts: map[jobs.Status]int{}, Outstanding: map[int]*Admitted{}, Early: IndexSet{},
	}
	maps.Copy(c.Counts, round.Kept)
	for _, size := range round.Sizes {
		c.Cursors = append(c.Cursors, Cursor{Left: size})
	}
	return c
}

// Admitted is a job that is on offer or running.
type Admitted struct {
	Class    int        `json:"class"`
	Reserved jobs.Spend `json:"reserved"`
	Spent    jobs.Spend `json:"spent,omitzero"`   // so far
	Worker   string     `json:"worker,omitempty"` // set while it runs
}

// IndexSet is a set of jobs. It is stored as runs, so that the samples of a job
// take the same room however many they are.
type IndexSet map[int]bool

// MarshalJSON writes pairs of a first and a last index.
func (s IndexSet) MarshalJSON() ([]byte, error) {
	runs := [][2]int{}
	for _, index := range slices.Sorted(maps.Keys(s)) {
		if n := len(runs); n > 0 && runs[n-1][1] == index-1 {
			runs[n-1][1] = index
		} else {
			runs = append(runs, [2]int{index, index})
		}
	}
	return json.Marshal(runs)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (s *IndexSet) UnmarshalJSON(data []byte) error {
	var runs [][2]int
	*s = IndexSet{}
	err := json.Unmarshal(data, &runs)
	for _, run := range runs {
		for index := run[0]; index <= run[1]; index++ {
			(*s)[index] = true
		}
	}
	return err
}

// Checkpoint reads the checkpoint of a batch's round. It returns ErrConflict if
// a later round has begun since the batch was read.
func (q *Queue) Checkpoint(ctx context.Context, batch *Batch) (*Checkpoint, error) {
	c := &Checkpoint{}
	revision, err := q.getKey(ctx, control, "ckpt."+batch.ID, c)
	switch {
	case errors.Is(err, ErrNotFound), err == nil && c.Round < batch.Round.Number:
		c = NewCheckpoint(batch.Round)
	case err != nil:
		return nil, err
	case c.Round > batch.Round.Number:
		return nil, ErrConflict
	case len(c.Cursors) != len(batch.Classes) || c.Counts == nil || c.Outstanding == nil || c.Early == nil:
		c = NewCheckpoint(batch.Round) // damaged, and the records can make it good
	}
	c.revision = revision
	return c, nil
}

// SaveCheckpoint writes a checkpoint, or returns ErrConflict if another was
// written since it was read or last saved.
func (q *Queue) SaveCheckpoint(ctx context.Context, id string, c *Checkpoint) error {
	revision, err := q.swapKey(ctx, control, "ckpt."+id, c, c.revision)
	if err == nil {
		c.revision = revision
		if q.hint("sbx.progress."+id, ""); !c.FinishedAt.IsZero() {
			q.hint("sbx.finished."+id, "")
		}
	}
	return err
}

// ListenForProgress signals when a batch may have a new checkpoint.
func (q *Queue) ListenForProgress(id string) (signal <-chan struct{}, stop func(), err error) {
	return q.listen("sbx.progress." + id)
}

// ListenForEnd signals when a batch may have finished.
func (q *Queue) ListenForEnd(id string) (signal <-chan struct{}, stop func(), err error) {
	return q.listen("sbx.finished." + id)
}
