package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// MaxQueues bounds the classes of all unfinished batches together.
const MaxQueues = 1000

// Mark stands for a round that needs a scheduler. Marks let schedulers and
// workers find what there is to do in time that does not grow with past batches.
type Mark struct {
	ID     string    `json:"id"`
	Round  int       `json:"round"`
	Key    string    `json:"key"`    // as in Batch
	Queues int       `json:"queues"` // one for each class
	Since  time.Time `json:"since"`

	// Batch and AckWait are set once the mark is posted: its queues exist, and
	// workers may pull from them.
	Batch *Batch `json:"batch,omitempty"`
	// AckWait is how soon a silent worker's jobs are offered again.
	AckWait time.Duration `json:"ack_wait,omitempty"`
}

// These hints carry the key of a mark.
const (
	subjectPosted  = "sbx.posted"
	subjectRetired = "sbx.retired"
)

func (b *Batch) mark() *Mark {
	return &Mark{ID: b.ID, Round: b.Round.Number, Key: b.Key, Queues: len(b.Classes), Since: time.Now()}
}

func (m *Mark) key() string { return fmt.Sprintf("open.%s.%d", m.ID, m.Round) }

func (m *Mark) subjects() string { return fmt.Sprintf("sbx.work.%s.%d.", m.ID, m.Round) }

func (m *Mark) consumer(class int) string { return fmt.Sprintf("%s_%d_%d", m.ID, m.Round, class) }

// open marks a batch's round, unless that has been done.
func (q *Queue) open(ctx context.Context, batch *Batch) error {
	mark := batch.mark()
	if _, err := q.swapKey(ctx, control, mark.key(), mark, 0); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil
}

// Marks lists the marks, oldest write first. One may be listed twice.
func (q *Queue) Marks(ctx context.Context) ([]*Mark, error) { return q.marks(ctx, "open.>") }

func (q *Queue) marks(ctx context.Context, pattern string) (marks []*Mark, _ error) {
	for e, err := range entries[Mark](ctx, q, control, pattern) {
		if err != nil {
			return nil, err
		}
		if e.value.key() == e.key {
			marks = append(marks, &e.value)
		}
	}
	return marks, nil
}

// postGrace is how long Post goes on once its context has ended, since only it knows of the queues that it has made.
const postGrace = 2 * time.Second

// Post makes sure that the queues of a batch's round exist, and shows them to workers.
// It returns ErrConflict, and leaves none, if the batch was removed or is in another round.
func (q *Queue) Post(caller context.Context, batch *Batch, ackWait time.Duration) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(caller, func() { time.AfterFunc(postGrace, cancel) })()
	mark := batch.mark()
	mark.Batch, mark.AckWait = batch, ackWait
	for class := range batch.Classes {
		err := q.do(ctx, func(ctx context.Context) error {
			// Attempts are counted in a job's records, so deliveries need no bound.
			_, err := q.js.CreateOrUpdateConsumer(ctx, streamWork, jetstream.ConsumerConfig{
				Durable: mark.consumer(class), FilterSubject: fmt.Sprint(mark.subjects(), class, ".*"),
				AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxDeliver: -1, MaxAckPending: -1,
			})
			return err
		})
		if err != nil {
			return err
		}
	}
	// Whoever ends the round after this read finds the queues. One who came before may not have.
	if now, err := q.Batch(ctx, batch.ID); errors.Is(err, ErrNotFound) || err == nil && now.Round.Number > mark.Round {
		return cmp.Or(q.retire(ctx, mark), ErrConflict)
	} else if err != nil {
		return err
	}
	revision, err := q.getKey(ctx, control, mark.key(), &Mark{})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if _, err = q.swapKey(ctx, control, mark.key(), mark, revision); err == nil {
		q.hint(subjectPosted, mark.key())
	}
	return err
}

// Retire removes the queues and the mark of a round that has finished.
func (q *Queue) Retire(ctx context.Context, batch *Batch) error { return q.retire(ctx, batch.mark()) }

func (q *Queue) retire(ctx context.Context, mark *Mark) error {
	q.hint(subjectRetired, mark.key()) // first, or workers would wait on queues that are gone
	for class := range mark.Queues {
		err := q.do(ctx, func(ctx context.Context) error { return q.js.DeleteConsumer(ctx, streamWork, mark.consumer(class)) })
		if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	if err := q.purge(ctx, streamWork, mark.subjects()+">"); err != nil {
		return err
	}
	return q.dropKeys(ctx, control, mark.key())
}

// Tidy deals with a mark that is not for the present round of a batch: it
// completes a removal, or retires a round that is over or was never begun.
func (q *Queue) Tidy(ctx context.Context, mark *Mark) error {
	var batch Batch
	_, err := q.getKey(ctx, control, "batch."+mark.ID, &batch)
	missing := errors.Is(err, ErrNotFound)
	switch {
	case err != nil && !missing:
		return err
	case batch.Removed, missing && (mark.Batch != nil || mark.Round > 0):
		if err := q.erase(ctx, mark.ID); err != nil {
			return err
		}
	case !missing && mark.Round == batch.Round.Number:
		return nil
	case (missing || mark.Round > batch.Round.Number) && time.Since(mark.Since) < DraftLife:
		return nil // its batch may be written any moment
	}
	return q.retire(ctx, mark)
}
