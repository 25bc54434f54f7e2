package queue

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sbx/jobs"
)

// longestRest is how long an empty queue goes without a look, at most. Offers
// that come back after the ack wait bring no hint.
const longestRest = 2 * time.Second

// Source hands out the offers of one class of one batch. It is not safe for
// concurrent use.
type Source struct {
	Needs jobs.Needs

	board    *Board
	post     *Mark
	class    int
	consumer jetstream.Consumer
	woken    atomic.Bool
	rest     time.Time // it was empty, and is taken to be until then
}

// Batch returns the batch that the offers belong to.
func (s *Source) Batch() *Batch { return s.post.Batch }

// Due reports whether Next would ask the broker.
func (s *Source) Due() bool { return s.woken.Load() || !time.Now().Before(s.rest) }

// Next returns one delivery, or nil if none can be had just now. It takes one at
// a time, and leaves no request open, so a worker holds only what it can start.
func (s *Source) Next(ctx context.Context) (delivery *Delivery, err error) {
	if !s.Due() {
		return nil, nil
	}
	s.woken.Store(false)
	err = s.board.q.once(ctx, func(ctx context.Context) (err error) {
		delivery, err = s.fetch(ctx)
		return err
	})
	if s.rest = (time.Time{}); delivery == nil {
		s.rest = time.Now().Add(min(s.post.AckWait/10, longestRest))
	}
	if isAny(err, jetstream.ErrConsumerNotFound, jetstream.ErrConsumerDeleted, nats.ErrNoResponders) {
		s.board.doubt() // the round may be over
		return nil, nil
	}
	if transient(err) || errors.Is(err, jetstream.ErrConsumerLeadershipChanged) {
		err = nil
	}
	return delivery, err
}

func (s *Source) fetch(ctx context.Context) (*Delivery, error) {
	if s.consumer == nil {
		consumer, err := s.board.q.js.Consumer(ctx, streamWork, s.post.consumer(s.class))
		if err != nil {
			return nil, err
		}
		s.consumer = consumer
	}
	batch, err := s.consumer.FetchNoWait(1)
	if err != nil {
		return nil, err
	}
	select {
	case msg := <-batch.Messages():
		if msg == nil {
			return nil, batch.Error()
		}
		index, ok := indexOf(msg.Subject())
		if !ok || index >= s.post.Batch.Total {
			return nil, msg.Term()
		}
		return &Delivery{ref: Ref{s.post.ID, index}, class: s.class, post: s.post, msg: msg}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Waiting reports whether a job could be had from the source, and leaves it
// there. The broker's own count leaves out the offers that have come back.
func (s *Source) Waiting(ctx context.Context) (bool, error) {
	for {
		d, err := s.Next(ctx)
		if d == nil {
			return false, err
		}
		last, err := s.board.q.Record(ctx, d.ref, s.post.Round)
		if err != nil {
			return false, err
		}
		if !d.spent(last) {
			d.Decline()
			return true, nil
		}
		d.ack()
	}
}

// Delivery is an offer that the broker has handed to this worker. It gives no
// right to run the job; Claimant.Claim does.
type Delivery struct {
	ref   Ref
	class int
	post  *Mark
	msg   jetstream.Msg
}

// Keep holds off another delivery of the offer for one ack wait.
func (d *Delivery) Keep() { _ = d.msg.InProgress() }

// Obsolete reports whether a job that has had an attempt is known to have ended
// since, or to have been removed.
func (q *Queue) Obsolete(ctx context.Context, d *Delivery) bool {
	last, err := q.Record(ctx, d.ref, d.post.Round)
	return err == nil && (last.Seq == 0 || d.spent(last))
}

// Decline puts the offer back at the head of its queue.
func (d *Delivery) Decline() { _ = d.msg.Nak() } // or else it comes back after the ack wait

// spent reports whether a job's last record leaves no use for the offer.
func (d *Delivery) spent(last *Record) bool { return last.Phase == Ended || last.Round > d.post.Round }

// ack removes a spent offer. If that is lost, the next worker to get it does so.
func (d *Delivery) ack() { _ = d.msg.Ack() }
