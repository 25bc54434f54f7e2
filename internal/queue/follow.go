package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// followCheck is how long a follower waits for a record before it makes sure
// that there is none.
const followCheck = 2 * time.Second

// Event is a record and the job that it belongs to.
type Event struct {
	Index int // -1 if its subject names none
	Record
}

// Follow visits a batch's records after the one numbered after, in order, until
// ctx ends, one cannot be read, or visit returns an error.
func (q *Queue) Follow(ctx context.Context, batch string, after uint64, visit func(Event) error) error {
	f := &follower{q: q, batch: batch, after: after, visit: visit}
	for {
		if err := f.follow(ctx); !errors.Is(err, errStalled) {
			return err
		}
	}
}

// errStalled means that a consumer has fallen silent with records left to send.
// It lives on one node, and is lost with it.
var errStalled = errors.New("the consumer has stalled")

type follower struct {
	q     *Queue
	batch string
	after uint64
	visit func(Event) error
}

func (f *follower) follow(ctx context.Context) error {
	var consumer jetstream.Consumer
	err := f.q.do(ctx, func(ctx context.Context) (err error) {
		consumer, err = f.q.js.CreateConsumer(ctx, streamState, jetstream.ConsumerConfig{
			FilterSubject: stateSubjects(f.batch), DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.after + 1,
			AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: time.Minute,
		})
		return err
	})
	if err != nil {
		return err
	}
	defer f.q.dropConsumer(streamState, consumer)
	messages, err := consumer.Messages(jetstream.PullMaxMessages(256))
	if err != nil {
		return errors.Join(errStalled, err)
	}
	defer messages.Stop()

	conn := f.q.connection()
	for delivered := uint64(1); ; delivered++ {
		msg, err := f.next(ctx, conn, messages)
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil || meta.Sequence.Consumer != delivered { // one was lost on the way
			return errStalled
		}
		if err := f.pass(msg, meta.Sequence.Stream); err != nil {
			return err
		}
	}
}

func (f *follower) next(ctx, conn context.Context, messages jetstream.MessagesContext) (jetstream.Msg, error) {
	for behind := false; ; {
		wait, cancel := context.WithTimeout(ctx, followCheck)
		stop := context.AfterFunc(conn, cancel)
		msg, err := messages.Next(jetstream.NextContext(wait))
		quiet := errors.Is(wait.Err(), context.DeadlineExceeded)
		stop()
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil:
			return msg, nil
		case !quiet || behind:
			return nil, errStalled
		}
		last, err := f.q.LastSeq(ctx, f.batch)
		if err != nil {
			return nil, err
		}
		behind = last > f.after
	}
}

func (f *follower) pass(msg jetstream.Msg, seq uint64) error {
	index, ok := indexOf(msg.Subject())
	event := Event{Index: index, Record: Record{Seq: seq}}
	if !ok {
		event.Index = -1 // no job's, but its number must still be passed on
	} else if err := decode(msg.Subject(), msg.Data(), &event.Record); err != nil {
		return err
	}
	f.after = seq
	return f.visit(event)
}
