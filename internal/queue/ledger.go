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

// Ledger is the fold of a batch's records up to Seq, together with how far
// admission has got. The two are written at once, so they always agree.
type Ledger struct {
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

// NewLedger returns the ledger of a round at its start.
func NewLedger(round Round) *Ledger {
	l := &Ledger{
		Round: round.Number, Seq: round.Seq, Spent: round.Spent,
		Counts: map[jobs.Status]int{}, Outstanding: map[int]*Admitted{}, Early: IndexSet{},
	}
	maps.Copy(l.Counts, round.Kept)
	for _, size := range round.Sizes {
		l.Cursors = append(l.Cursors, Cursor{Left: size})
	}
	return l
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

// Ledger reads the ledger of a batch's round. It returns ErrConflict if
// a later round has begun since the batch was read.
func (q *Queue) Ledger(ctx context.Context, batch *Batch) (*Ledger, error) {
	l := &Ledger{}
	revision, err := q.getKey(ctx, control, "ckpt."+batch.ID, l)
	switch {
	case errors.Is(err, ErrNotFound), err == nil && l.Round < batch.Round.Number:
		l = NewLedger(batch.Round)
	case err != nil:
		return nil, err
	case l.Round > batch.Round.Number:
		return nil, ErrConflict
	case len(l.Cursors) != len(batch.Classes) || l.Counts == nil || l.Outstanding == nil || l.Early == nil:
		l = NewLedger(batch.Round) // damaged, and the records can make it good
	}
	l.revision = revision
	return l, nil
}

// SaveLedger writes a ledger, or returns ErrConflict if another was
// written since it was read or last saved.
func (q *Queue) SaveLedger(ctx context.Context, id string, l *Ledger) error {
	revision, err := q.swapKey(ctx, control, "ckpt."+id, l, l.revision)
	if err == nil {
		l.revision = revision
		if q.hint("sbx.progress."+id, ""); !l.FinishedAt.IsZero() {
			q.hint("sbx.finished."+id, "")
		}
	}
	return err
}

// ListenForProgress signals when a batch may have a new ledger.
func (q *Queue) ListenForProgress(id string) (signal <-chan struct{}, stop func(), err error) {
	return q.listen("sbx.progress." + id)
}

// ListenForEnd signals when a batch may have finished.
func (q *Queue) ListenForEnd(id string) (signal <-chan struct{}, stop func(), err error) {
	return q.listen("sbx.finished." + id)
}
