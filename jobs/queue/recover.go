package queue

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Recover puts a store in order before anyone else connects to it. It removes
// batches that were never sealed. After a crash it also rewinds each checkpoint
// that outlived its records: streams reach the disk at different times, and new
// records would take the numbers of the lost ones and never be counted.
func (q *Queue) Recover(ctx context.Context, crashed bool) error {
	marks, err := q.OpenBatches(ctx)
	for _, mark := range marks {
		if _, err = q.Batch(ctx, mark.ID); errors.Is(err, ErrNotFound) {
			err = q.Discard(ctx, mark.ID)
		}
		if err != nil {
			return err
		}
	}
	if err != nil || !crashed {
		return err
	}
	batches, err := q.Batches(ctx)
	for _, batch := range batches {
		if err := q.rewindIfAhead(ctx, batch); err != nil {
			return err
		}
	}
	return err
}

func (q *Queue) rewindIfAhead(ctx context.Context, batch *Batch) error {
	checkpoint, err := q.Checkpoint(ctx, batch.ID)
	if err != nil || checkpoint.Seq == 0 {
		return err
	}
	err = q.withStream(ctx, streamState, func(ctx context.Context, stream jetstream.Stream) error {
		_, err := stream.GetMsg(ctx, checkpoint.Seq)
		return err
	})
	if !errors.Is(err, jetstream.ErrMsgNotFound) { // only the end of a stream is ever lost
		return err
	}
	if err := q.Begin(ctx, batch.ID, batch.Key); err != nil {
		return err
	}
	start := NewCheckpoint()
	start.revision = checkpoint.revision
	return q.SaveCheckpoint(ctx, batch.ID, start)
}
