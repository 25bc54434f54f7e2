// Package queue is all of sbx's use of NATS JetStream: the layout of streams and
// subjects, and the protocol by which a job may run twice but has one result.
//
// The work queue only delivers. The truth about a job is the last record on its
// own subject, and a record is only ever appended by compare-and-set. A batch is
// a stored manifest, of which the scheduler offers a window at a time.
//
// Calls ride out a broker's restart: they try again for as long as it is away.
package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/input"
)

// Errors that callers act on.
var (
	ErrNotFound = errors.New("not found")
	// ErrConflict means that someone else wrote first.
	ErrConflict = errors.New("a conflicting write came first")
)

const (
	tryTimeout = 10 * time.Second
	// longestSilence is how long a connected broker may leave a call unanswered.
	// That is its only sign of a disk that it cannot write.
	longestSilence = 25 * time.Second
	retryPause     = 20 * time.Millisecond
)

// JetStream error codes that its client does not name.
const (
	codeUnavailable   jetstream.ErrorCode = 10008
	codeNoResources   jetstream.ErrorCode = 10023
	codeWriteInFlight jetstream.ErrorCode = 10164
)

const diskHint = "free some space on the disk of the data directory, then run the command again"

// Queue is a connection to the store. It is safe for concurrent use.
type Queue struct {
	nc *nats.Conn
	js jetstream.JetStream

	mu      sync.Mutex
	link    context.Context // ends when the present connection does
	unlink  context.CancelFunc
	streams map[string]jetstream.Stream
	kv      jetstream.KeyValue
}

// Connect returns at once, and keeps connecting for as long as it is open.
func Connect(url string, options ...nats.Option) (*Queue, error) {
	q := &Queue{streams: map[string]jetstream.Stream{}}
	q.relink()
	options = append([]nats.Option{
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1),
		nats.ReconnectWait(retryPause), nats.ReconnectJitter(retryPause, retryPause),
		// A write that waited in a buffer could land long after its caller gave up.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { q.relink() }),
		// The default prints. Each such error also fails the call that it concerns.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)
	var err error
	if q.nc, err = nats.Connect(url, options...); err != nil {
		return nil, err
	}
	if q.js, err = jetstream.New(q.nc, jetstream.WithPublishAsyncTimeout(tryTimeout)); err != nil {
		q.nc.Close()
		return nil, err
	}
	return q, nil
}

// Close sends what is buffered and closes the connection.
func (q *Queue) Close() { q.nc.Close() }

func (q *Queue) relink() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unlink != nil {
		q.unlink()
	}
	q.link, q.unlink = context.WithCancel(context.Background())
}

// do calls try until it has an answer from the broker. Since a try that timed
// out may have taken effect, try must be safe to repeat.
func (q *Queue) do(ctx context.Context, try func(context.Context) error) error {
	for since := time.Now(); ; {
		err := q.once(ctx, try)
		switch {
		case hasCode(err, codeNoResources):
			return input.WithHint(errors.New("the store has used all the disk space that it may"), diskHint)
		case err == nil || !transient(err):
			return err
		case !q.nc.IsConnected():
			since = time.Now()
		case ctx.Err() == nil && time.Since(since) > longestSilence:
			return input.WithHint(fmt.Errorf("the store does not answer: %s", err.Error()), diskHint)
		}
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

// once calls try, and gives up on it as soon as the connection is lost.
func (q *Queue) once(ctx context.Context, try func(context.Context) error) error {
	q.mu.Lock()
	link := q.link
	q.mu.Unlock()
	if q.nc.IsClosed() {
		return nats.ErrConnectionClosed
	}
	if !q.nc.IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	defer context.AfterFunc(link, cancel)()
	return try(ctx)
}

// transient tells the lack of an answer from an answer that is an error.
func transient(err error) bool {
	if answer := (*jetstream.APIError)(nil); errors.As(err, &answer) {
		return answer.ErrorCode == codeUnavailable || answer.ErrorCode == codeWriteInFlight
	}
	return isAny(err, context.Canceled, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders,
		nats.ErrDisconnected, nats.ErrConnectionReconnecting, nats.ErrReconnectBufExceeded, nats.ErrHeadersNotSupported,
		jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout, jetstream.ErrServerShutdown) || broken(err)
}

// broken reports a write to a connection whose loss the client has yet to notice.
func broken(err error) bool {
	return errors.As(err, new(*net.OpError)) || errors.Is(err, io.ErrClosedPipe)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isConflict(err error) bool { return hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) }

func hasCode(err error, code jetstream.ErrorCode) bool {
	answer := (*jetstream.APIError)(nil)
	return errors.As(err, &answer) && answer.ErrorCode == code
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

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
		msg, err = stream.GetLastMsgForSubject(ctx, subject)
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	return msg, err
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

func (q *Queue) purge(ctx context.Context, name, subject string) error {
	return q.withStream(ctx, name, func(ctx context.Context, stream jetstream.Stream) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
	})
}

// hint publishes a message whose loss only delays something.
func (q *Queue) hint(subject, text string) { _ = q.nc.Publish(subject, []byte(text)) }

// listen turns hints into a signal, which merges those that come close together.
func (q *Queue) listen(subject string) (signal <-chan struct{}, stop func(), err error) {
	c := make(chan struct{}, 1)
	sub, err := q.nc.Subscribe(subject, func(*nats.Msg) {
		select {
		case c <- struct{}{}:
		default:
		}
	})
	return c, func() { _ = sub.Unsubscribe() }, err
}
