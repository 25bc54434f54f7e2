package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"sbx/jobs"
)

// Batch is what is fixed about a batch when it is accepted, and whether it has
// been cancelled since.
type Batch struct {
	ID       string        `json:"id"`
	Settings jobs.Settings `json:"settings"`
	Total    int           `json:"total"`
	Classes  []Class       `json:"classes"`
	// Key identifies the batch's content, so that submitting it again resumes it.
	Key       string    `json:"key"`
	Path      string    `json:"path,omitempty"` // as in jobs.Batch
	CreatedAt time.Time `json:"created_at"`
	Cancelled bool      `json:"cancelled,omitempty"`
}

// Open marks a batch that is being stored or has jobs without a result. Marks
// let a scheduler start in time that does not grow with past batches.
type Open struct {
	ID  string `json:"id"`
	Key string `json:"key"` // as in Batch
}

const subjectOpened = "sbx.opened"

// Begin marks a batch as open, before any of its content is stored.
func (q *Queue) Begin(ctx context.Context, id, key string) error {
	return q.putKey(ctx, "open."+id, Open{ID: id, Key: key})
}

// Seal accepts a batch whose content is stored.
func (q *Queue) Seal(ctx context.Context, batch *Batch) error {
	_, err := q.swapKey(ctx, "batch."+batch.ID, batch, 0)
	q.hint(subjectOpened, "")
	return err
}

// Discard removes what was stored for a batch that was never sealed.
func (q *Queue) Discard(ctx context.Context, id string) error {
	if err := q.purge(ctx, streamBlobs, "sbx.blob."+id+".>"); err != nil {
		return err
	}
	return q.purge(ctx, streamBucket, keySubject("open."+id))
}

// Retire removes the queues and the mark of a batch that has finished.
func (q *Queue) Retire(ctx context.Context, batch *Batch) error {
	for _, class := range batch.Classes {
		if err := q.dropClass(ctx, class); err != nil {
			return err
		}
	}
	return q.purge(ctx, streamBucket, keySubject("open."+batch.ID))
}

// OpenBatches lists the marks.
func (q *Queue) OpenBatches(ctx context.Context) ([]Open, error) {
	return listKeys[Open](ctx, q, "open.*")
}

// ListenForBatches signals when a batch may have been sealed or cancelled.
func (q *Queue) ListenForBatches() (signal <-chan struct{}, stop func(), err error) {
	return q.listen(subjectOpened)
}

// Batch reads a sealed batch, or returns ErrNotFound.
func (q *Queue) Batch(ctx context.Context, id string) (*Batch, error) {
	batch := &Batch{}
	_, err := q.getKey(ctx, "batch."+id, batch)
	return batch, err
}

// Batches lists the sealed batches, newest first.
func (q *Queue) Batches(ctx context.Context) ([]*Batch, error) {
	batches, err := listKeys[*Batch](ctx, q, "batch.*")
	slices.SortStableFunc(batches, func(a, b *Batch) int { return b.CreatedAt.Compare(a.CreatedAt) })
	// One that was cancelled during the listing is in it twice.
	return slices.CompactFunc(batches, func(a, b *Batch) bool { return a.ID == b.ID }), err
}

// CancelBatch asks the scheduler to cancel all jobs that have no result.
func (q *Queue) CancelBatch(ctx context.Context, id string) error {
	defer q.hint(subjectOpened, "")
	for {
		var batch Batch
		revision, err := q.getKey(ctx, "batch."+id, &batch)
		if err != nil || batch.Cancelled {
			return err
		}
		batch.Cancelled = true
		if _, err := q.swapKey(ctx, "batch."+id, &batch, revision); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
