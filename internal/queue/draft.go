package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"
)

// DraftLife is how long a draft may lie before it counts as abandoned. It can be
// sealed in the first half of that, which leaves room for clocks that disagree.
const DraftLife = 24 * time.Hour

// A Draft holds the content of a batch while one request stores it. A repeated
// request gets another, so neither can spoil the other's, whichever scheduler
// serves it.
type Draft struct {
	Batch string    `json:"batch"`
	Name  string    `json:"name"`
	Since time.Time `json:"since"`

	q *Queue
}

func (b *Batch) draft() *Draft { return &Draft{Batch: b.ID, Name: b.Draft} }

func (d *Draft) key() string { return "draft." + d.Batch + "." + d.Name }

func (d *Draft) blob(name string) blobName {
	return blobName(batchBlobs(d.Batch) + "in." + d.Name + "." + name)
}

func uploadBlob(sha256 string) string { return "upload-" + sha256 }

// Begin starts to store a batch. End the draft with Seal or Discard.
func (q *Queue) Begin(ctx context.Context, id string) (*Draft, error) {
	d := &Draft{Batch: id, Name: rand.Text()[:10], Since: time.Now(), q: q}
	_, err := q.swapKey(ctx, control, d.key(), d, 0)
	return d, err
}

// PutUpload stores an upload under its digest, which the caller checks.
func (d *Draft) PutUpload(ctx context.Context, sha256 string, r io.Reader) error {
	return d.q.putBlob(ctx, d.blob(uploadBlob(sha256)), r)
}

// Seal accepts the batch. It returns ErrConflict if another draft was sealed
// under the same id. After any other error the batch may exist all the same, so
// leave the draft to SweepDrafts.
func (d *Draft) Seal(ctx context.Context, batch *Batch) error {
	if time.Since(d.Since) > DraftLife/2 {
		return errors.New("storing the batch took too long")
	}
	batch.Draft, batch.CreatedAt = d.Name, time.Now()
	if err := d.q.SaveBatch(ctx, batch); err != nil {
		return err
	}
	return d.q.dropKeys(ctx, control, d.key())
}

// Discard removes the content of a draft that was not sealed.
func (d *Draft) Discard(ctx context.Context) error {
	if err := d.q.purge(ctx, streamBlobs, string(d.blob(">"))); err != nil {
		return err
	}
	return d.q.dropKeys(ctx, control, d.key())
}

// SweepDrafts removes what requests that began before a time have left behind.
func (q *Queue) SweepDrafts(ctx context.Context, before time.Time) error {
	for e, err := range entries[Draft](ctx, q, control, "draft.>") {
		if err != nil {
			return err
		}
		d := &e.value
		if d.q = q; d.key() != e.key || !d.Since.Before(before) {
			continue
		}
		batch, err := q.Batch(ctx, d.Batch)
		if err == nil && batch.Draft == d.Name {
			err = q.dropKeys(ctx, control, d.key())
		} else if err == nil || errors.Is(err, ErrNotFound) {
			err = d.Discard(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
