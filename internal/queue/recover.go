package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// maxClockError allows for a clock that was set back since a draft was begun.
const maxClockError = 365 * 24 * time.Hour

// Recover puts a store in order before anyone else connects to it. It removes
// batches that were never sealed. After a crash it also rewinds each ledger
// that outlived its records: streams reach the disk at different times, and new
// records would take the numbers of the lost ones and never be counted.
func (q *Queue) Recover(ctx context.Context, crashed bool) error {
	if err := q.SweepDrafts(ctx, time.Now().Add(maxClockError)); err != nil || !crashed {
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
	ledger, err := q.Ledger(ctx, batch)
	if err != nil || ledger.Seq == batch.Round.Seq {
		return err
	}
	err = q.withStream(ctx, streamState, func(ctx context.Context, stream jetstream.Stream) error {
		_, err := stream.GetMsg(ctx, ledger.Seq)
		return err
	})
	if !errors.Is(err, jetstream.ErrMsgNotFound) { // only the end of a stream is ever lost
		return err
	}
	if err := q.open(ctx, batch); err != nil {
		return err
	}
	start := NewLedger(batch.Round)
	start.revision = ledger.revision
	return q.SaveLedger(ctx, batch.ID, start)
}
