package queue

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sbx/capability"
)

const (
	// ackWait is how soon a dead worker's jobs are offered again. It can be this
	// short because a job is only taken over from a worker that fails to answer.
	ackWait = 3 * time.Second
	// largestInline is the largest job that travels in its offer. A worker reads
	// a larger one from the manifest.
	largestInline = 256 << 10
	headerOffset  = "Sbx-Offset"
)

// Class is all that a job needs of a worker. Each class has a queue of its own,
// so a worker is only ever handed what it can run.
type Class struct {
	Tier capability.Tier `json:"tier"`
	// Batch is the batch whose submitter runs the worker.
	Batch string `json:"batch"`
}

func (c Class) name() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "tier=%q batch=%q", c.Tier, c.Batch))
	return hex.EncodeToString(sum[:10])
}

func (c Class) subjects() string { return "sbx.work." + c.name() + ".>" }

// EnsureClass creates the queue of a class if it is missing.
func (q *Queue) EnsureClass(ctx context.Context, class Class) error {
	return q.do(ctx, func(ctx context.Context) error {
		// Attempts are counted in a job's records, so deliveries need no bound.
		_, err := q.js.CreateOrUpdateConsumer(ctx, streamWork, jetstream.ConsumerConfig{
			Durable: class.name(), FilterSubject: class.subjects(),
			AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxDeliver: -1, MaxAckPending: -1,
		})
		return err
	})
}

func (q *Queue) dropClass(ctx context.Context, class Class) error {
	err := q.do(ctx, func(ctx context.Context) error { return q.js.DeleteConsumer(ctx, streamWork, class.name()) })
	if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	return q.purge(ctx, streamWork, class.subjects())
}

// Offer is a job for workers to claim.
type Offer struct {
	Ref    Ref
	Offset int64 // in the manifest
	class  Class
	inline []byte // nil for a large job
}

// NewOffer returns the offer of a job. It keeps no large line in memory.
func NewOffer(ref Ref, class Class, line Line) Offer {
	offer := Offer{Ref: ref, Offset: line.Offset, class: class}
	if len(line.JSON) <= largestInline {
		offer.inline = line.JSON
	}
	return offer
}

// Publish puts offers on their queues. One that is there already is left alone,
// and one for a job that has a result is dropped by the worker that gets it.
func (q *Queue) Publish(ctx context.Context, offers []Offer) error {
	if len(offers) == 0 {
		return nil
	}
	defer q.hint(subjectWake, "")
	return q.do(ctx, func(ctx context.Context) error {
		acks := make([]jetstream.PubAckFuture, len(offers))
		for i, offer := range offers {
			msg := nats.NewMsg("sbx.work." + offer.class.name() + "." + offer.Ref.tokens())
			if msg.Data = offer.inline; msg.Data == nil {
				msg.Header.Set(headerOffset, strconv.FormatInt(offer.Offset, 10))
			}
			var err error
			if acks[i], err = q.js.PublishMsgAsync(msg, jetstream.WithExpectLastSequencePerSubject(0)); err != nil {
				return err
			}
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				if !isConflict(err) {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
}

const subjectWake = "sbx.wake"

// ListenForWork signals when jobs may have been offered. Offers that come back
// after ackWait give no signal.
func (q *Queue) ListenForWork() (signal <-chan struct{}, stop func(), err error) {
	return q.listen(subjectWake)
}

// Delivery is an offer that the broker has handed to this worker. It gives no
// right to run the job; Claimant.Claim does.
type Delivery struct {
	ref Ref
	msg jetstream.Msg
}

// Source hands out the offers of one class. It is not safe for concurrent use.
type Source struct {
	q        *Queue
	class    Class
	consumer jetstream.Consumer
}

// Source returns the source for a class, whose queue need not exist yet.
func (q *Queue) Source(class Class) *Source { return &Source{q: q, class: class} }

// Next returns one delivery, or nil if none can be had just now. It takes one at
// a time, and leaves no request open, so a worker holds only what it can start.
func (s *Source) Next(ctx context.Context) (delivery *Delivery, err error) {
	err = s.q.once(ctx, func(ctx context.Context) error {
		if s.consumer == nil {
			consumer, err := s.q.js.Consumer(ctx, streamWork, s.class.name())
			if err != nil {
				return err
			}
			s.consumer = consumer
		}
		batch, err := s.consumer.FetchNoWait(1)
		if err != nil {
			return err
		}
		select {
		case msg := <-batch.Messages():
			if msg == nil {
				return batch.Error()
			}
			ref, ok := refOf(msg.Subject())
			if !ok {
				return msg.Term()
			}
			delivery = &Delivery{ref, msg}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if transient(err) || isAny(err, jetstream.ErrConsumerNotFound, jetstream.ErrConsumerDeleted) {
		err = nil
	}
	return delivery, err
}
