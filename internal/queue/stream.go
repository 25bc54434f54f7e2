package queue

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// withStream is like do, for a call on a stream.
func (q *Queue) withStream(ctx context.Context, name string, try func(context.Context, jetstream.Stream) error) error {
	return q.do(ctx, func(ctx context.Context) (err error) {
		q.mu.Lock()
		stream := q.streams[name]
		q.mu.Unlock()
		if stream == nil {
			if stream, err = q.js.Stream(ctx, name); err != nil {
				return err
			}
			q.mu.Lock()
			q.streams[name] = stream
			q.mu.Unlock()
		}
		return try(ctx, stream)
	})
}

// last returns the last message on a subject, or ErrNotFound.
func (q *Queue) last(ctx context.Context, name, subject string) (msg *jetstream.RawStreamMsg, err error) {
	err = q.withStream(ctx, name, func(ctx context.Context, stream jetstream.Stream) error {
		msg, err = lastIn(ctx, stream, subject)
		return err
	})
	return msg, err
}

// errUnread means that the broker has a message and did not give it.
var errUnread = errors.New("the broker cannot read a message that it has")

// lastIn is one try at last. The broker says that there is no message whenever it
// fails to read one, as when it is out of descriptors, and what is taken for gone
// gets erased. Its count of a subject's messages needs no file.
func lastIn(ctx context.Context, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return msg, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(subject))
	if err != nil {
		return nil, err
	} else if len(info.State.Subjects) > 0 { // or it was written meanwhile
		return nil, errUnread
	}
	return nil, ErrNotFound
}

// append writes data to a subject whose last message is the one numbered after,
// or which has none if after is zero. It returns the new message's number, or
// ErrConflict. Finding the same data there is no conflict: it is what an earlier
// try wrote, so data must be unique to the writer wherever the writer matters.
func (q *Queue) append(ctx context.Context, stream, subject string, data []byte, after uint64) (seq uint64, err error) {
	err = q.do(ctx, func(ctx context.Context) error {
		ack, err := q.js.Publish(ctx, subject, data, jetstream.WithExpectLastSequencePerSubject(after), jetstream.WithRetryAttempts(0))
		if err == nil {
			seq = ack.Sequence
		}
		return err
	})
	if !isConflict(err) {
		return seq, err
	}
	current, err := q.last(ctx, stream, subject)
	if err == nil && bytes.Equal(current.Data, data) {
		return current.Sequence, nil
	}
	if err == nil || errors.Is(err, ErrNotFound) {
		err = ErrConflict
	}
	return 0, err
}

// mostUnanswered keeps a burst within what the client and the broker's queue will hold.
const mostUnanswered = 256

// publishAll stores messages whose headers make them safe to repeat. A conflict
// means that one is there already.
func (q *Queue) publishAll(ctx context.Context, msgs []*nats.Msg) error {
	for left := range slices.Chunk(msgs, mostUnanswered) {
		err := q.do(ctx, func(ctx context.Context) (err error) {
			acks := make([]jetstream.PubAckFuture, len(left))
			for i, msg := range left {
				if acks[i], err = q.js.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0)); err != nil {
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
				left = left[1:] // so that each try gets further
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) purge(ctx context.Context, name, subject string) error {
	return q.withStream(ctx, name, func(ctx context.Context, stream jetstream.Stream) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
	})
}

// dropConsumer removes a reader's own consumer. It does not wait, since a reader
// also ends because the broker is gone.
func (q *Queue) dropConsumer(stream string, consumer jetstream.Consumer) {
	q.hint("$JS.API.CONSUMER.DELETE."+stream+"."+consumer.CachedInfo().Name, "")
}

// surelyNext is next for a reader that must not take a failure for the end.
func (q *Queue) surelyNext(ctx context.Context, name, subject string, from uint64) (msg *jetstream.RawStreamMsg, err error) {
	err = q.withStream(ctx, name, func(ctx context.Context, stream jetstream.Stream) error {
		if msg, err = stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject)); !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
		if last, err := lastIn(ctx, stream, subject); err != nil {
			return err
		} else if last.Sequence >= from {
			return errUnread
		}
		return ErrNotFound
	})
	return msg, err
}

// next returns the first message on a subject from a number on, or ErrNotFound.
func (q *Queue) next(ctx context.Context, name, subject string, from uint64) (msg *jetstream.RawStreamMsg, err error) {
	err = q.withStream(ctx, name, func(ctx context.Context, stream jetstream.Stream) error {
		msg, err = stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	return msg, err
}
