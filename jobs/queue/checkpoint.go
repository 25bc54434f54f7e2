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
	Seq    uint64              `json:"seq"`
	Counts map[jobs.Status]int `json:"counts"`
	Spent  jobs.Spend          `json:"spent"`

	// Next is the first job not admitted, and Offset its place in the manifest.
	Next   int   `json:"next"`
	Offset int64 `json:"offset"`
	// Outstanding holds the admitted jobs that have no result, by index.
	Outstanding map[int]*Admitted `json:"outstanding"`
	// Early holds the jobs from Next on that have a result already, such as
	// those that were cancelled one by one.
	Early IndexSet `json:"early"`
	// Rest, once set, is the status of all other jobs from Next on. They have no records.
	Rest jobs.Status `json:"rest,omitempty"`

	FinishedAt time.Time `json:"finished_at,omitzero"`

	revision uint64
}

// NewCheckpoint returns the checkpoint of a batch at its start.
func NewCheckpoint() *Checkpoint {
	return &Checkpoint{Counts: map[jobs.Status]int{}, Outstanding: map[int]*Admitted{}, Early: IndexSet{}}
}

// Admitted is a job that is on offer or running.
type Admitted struct {
	Offset   int64      `json:"offset"`
	Reserved jobs.Spend `json:"reserved"`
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

// Checkpoint reads a batch's checkpoint. A batch that has none is at its start.
func (q *Queue) Checkpoint(ctx context.Context, id string) (*Checkpoint, error) {
	c := NewCheckpoint()
	var err error
	if c.revision, err = q.getKey(ctx, "ckpt."+id, c); err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	return c, nil
}

// SaveCheckpoint writes a checkpoint, or returns ErrConflict if another was
// written since it was read or last saved.
func (q *Queue) SaveCheckpoint(ctx context.Context, id string, c *Checkpoint) error {
	revision, err := q.swapKey(ctx, "ckpt."+id, c, c.revision)
	if err == nil {
		c.revision = revision
		q.hint("sbx.progress."+id, "")
	}
	return err
}

// ListenForProgress signals when a batch may have a new checkpoint.
func (q *Queue) ListenForProgress(id string) (signal <-chan struct{}, stop func(), err error) {
	return q.listen("sbx.progress." + id)
}
