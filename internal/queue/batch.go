package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sbx/jobs"
)

// Batch is an accepted batch: what is fixed about it, and what users have asked
// for since.
type Batch struct {
	ID       string        `json:"id"`
	Settings jobs.Settings `json:"settings"`
	Total    int           `json:"total"`
	// Classes are the distinct needs of its jobs. Each has a queue of its own, so
	// a worker is only ever handed what it can run.
	Classes []jobs.Needs `json:"classes"`
	// Key identifies the batch's content, so that submitting it again resumes it.
	Key string `json:"key"`
	// Draft names the draft that holds the content.
	Draft string `json:"draft"`
	// Env is what the read_env permission draws on.
	Env map[string]string `json:"env,omitempty"`

	// Starts are the checkpoints that its jobs name, and Toolbox is its submitter's.
	Starts  map[string]Start `json:"starts,omitempty"`
	Toolbox *jobs.Toolbox    `json:"toolbox,omitempty"`
	// Home, in a local batch, names the worker in the background that runs it.
	Home string `json:"home,omitempty"`
	// Trace names the span of its submission, to which its jobs' traces link.
	Trace string `json:"trace,omitempty"`

	// These are as in jobs.Batch.
	Local     bool      `json:"local,omitempty"`
	Submitter string    `json:"submitter,omitempty"`
	Path      string    `json:"path,omitempty"`
	CreatedAt time.Time `json:"created_at"`

	Round     Round `json:"round"`
	Cancelled bool  `json:"cancelled,omitempty"` // in this round
	// Removed hides a batch from the moment that its removal begins.
	Removed bool `json:"removed,omitempty"`

	// Revision changes with each write.
	Revision uint64 `json:"-"`
}

// RunsOn reports whether a worker takes those of the batch's jobs that fit it.
func (b *Batch) RunsOn(w *jobs.Worker) bool {
	return w.Batch == b.ID || w.Batch == "" && w.Home == b.Home && (!b.Local || b.Home != "")
}

// Round is one pass over a batch. Round 0 runs every job, and each retry begins
// another for the jobs that have no verdict.
type Round struct {
	Number int `json:"number"`
	// Sizes counts the jobs that it runs, by class.
	Sizes []int `json:"sizes"`
	// Plan names the blob that lists them. Round 0 has none.
	Plan string `json:"plan,omitempty"`

	// The rest sums up the earlier rounds, whose last record is Seq.
	Seq   uint64              `json:"seq,omitempty"`
	Kept  map[jobs.Status]int `json:"kept,omitempty"`
	Spent jobs.Spend          `json:"spent,omitzero"`
}

const subjectChanged = "sbx.changed"

// ListenForBatches signals when a batch may have been stored or changed.
func (q *Queue) ListenForBatches() (signal <-chan struct{}, stop func(), err error) {
	return q.listen(subjectChanged)
}

// Batch reads a batch, or returns ErrNotFound.
func (q *Queue) Batch(ctx context.Context, id string) (*Batch, error) {
	batch := &Batch{}
	var err error
	if batch.Revision, err = q.getKey(ctx, control, "batch."+id, batch); err == nil && !batch.present(id) {
		err = ErrNotFound
	}
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("batch %s: %w", id, err)
	} else if err != nil {
		return nil, err
	}
	return batch, nil
}

func (b *Batch) present(id string) bool { return b.ID == id && !b.Removed }

// Batches lists the batches, newest first.
func (q *Queue) Batches(ctx context.Context) ([]*Batch, error) {
	found := map[string]*Batch{}
	for e, err := range entries[*Batch](ctx, q, control, "batch.*") {
		if err != nil {
			return nil, err
		}
		id := e.key[len("batch."):]
		if delete(found, id); e.value != nil && e.value.present(id) {
			found[id], e.value.Revision = e.value, e.revision
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *Batch) int { return b.CreatedAt.Compare(a.CreatedAt) }), nil
}

// SaveBatch writes a new or changed batch, and leaves it to the schedulers until
// its round has finished. It returns ErrConflict if the stored one has changed
// since it was read.
func (q *Queue) SaveBatch(ctx context.Context, batch *Batch) error {
	if err := q.open(ctx, batch); err != nil { // first, so that no batch is ever left undriven
		return err
	}
	defer q.hint(subjectChanged, "")
	revision, err := q.swapKey(ctx, control, "batch."+batch.ID, batch, batch.Revision)
	if err == nil {
		batch.Revision = revision
	}
	return err
}

// ChangeBatch applies a change to the stored batch, whatever else is written
// meanwhile, and returns the outcome.
func (q *Queue) ChangeBatch(ctx context.Context, id string, change func(*Batch)) (*Batch, error) {
	for {
		batch, err := q.Batch(ctx, id)
		if err != nil {
			return nil, err
		}
		change(batch)
		if err := q.SaveBatch(ctx, batch); !errors.Is(err, ErrConflict) {
			return batch, err
		}
	}
}

// Remove deletes a finished batch and all that it stored. It returns ErrConflict
// if the batch has changed since it was read. A scheduler completes a removal
// that was cut short.
func (q *Queue) Remove(ctx context.Context, batch *Batch) error {
	// A round of its own gives it a mark that the end of the last one leaves alone.
	gone := &Batch{ID: batch.ID, Removed: true, Round: Round{Number: batch.Round.Number + 1}, Revision: batch.Revision}
	if err := q.SaveBatch(ctx, gone); err != nil {
		return err
	}
	return q.Tidy(ctx, gone.mark())
}

// erase removes every trace of a batch but its queues and marks.
func (q *Queue) erase(ctx context.Context, id string) error {
	for _, part := range [][2]string{
		{streamState, "sbx.job." + id + ".>"},
		{streamBlobs, batchBlobs(id) + ">"},
		{streamLogs, "sbx.log." + id + ".>"},
		{control.stream, control.prefix + "ckpt." + id},
		{control.stream, control.prefix + "batch." + id},
	} {
		if err := q.purge(ctx, part[0], part[1]); err != nil {
			return err
		}
	}
	return nil
}
