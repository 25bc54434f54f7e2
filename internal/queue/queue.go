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
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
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
	// ErrUnavailable means that a connected broker left a call unanswered for long.
	ErrUnavailable = errors.New("the store does not answer")
	// ErrFull means that the store may not grow.
	ErrFull = errors.New("the store is out of space")
)

const (
	tryTimeout = 10 * time.Second
	// longestSilence is how long a connected broker may leave a call unanswered.
	// That is its only sign of a disk that it cannot write, or of a lost majority.
	longestSilence = 25 * time.Second
	retryPause     = 20 * time.Millisecond
	longestPause   = 500 * time.Millisecond
)

// JetStream error codes that its client does not name.
const (
	codeNoAccountRoom   jetstream.ErrorCode = 10002
	codeNoResources     jetstream.ErrorCode = 10023
	codeStreamOffline   jetstream.ErrorCode = 10118
	codeConsumerOffline jetstream.ErrorCode = 10119
	codeSameIDInFlight  jetstream.ErrorCode = 10158
	codeWriteInFlight   jetstream.ErrorCode = 10164
)

// Role is what a connection is for.
type Role string

// The roles. Each has replies of its own, which the other cannot hear.
const (
	AsScheduler Role = "scheduler"
	AsWorker    Role = "worker"
)

func (r Role) inbox() string { return "_SBX." + string(r) }

// Queue is a connection to the store. It is safe for concurrent use.
type Queue struct {
	nc *nats.Conn
	js jetstream.JetStream
	// tryTimeout bounds the wait for one answer.
	tryTimeout time.Duration
	// stuckHint goes with ErrUnavailable and ErrFull.
	stuckHint string
	patient   atomic.Bool
	closed    chan struct{}

	mu      sync.Mutex
	conn    context.Context // ends when the present connection does
	endConn context.CancelFunc
	streams map[string]jetstream.Stream
}

// Connect connects to a broker on this machine. It returns at once, and keeps
// connecting for as long as it is open.
func Connect(role Role, broker nats.InProcessConnProvider) (*Queue, error) {
	q := &Queue{tryTimeout: tryTimeout, stuckHint: "free some space on the disk of the data directory, then run the command again"}
	return q, q.connect("", role, nil, nats.InProcessServer(broker), nats.RetryOnFailedConnect(true),
		nats.ReconnectWait(retryPause), nats.ReconnectJitter(retryPause, retryPause))
}

func (q *Queue) connect(url string, role Role, lost func(error), options ...nats.Option) (err error) {
	q.streams, q.closed = map[string]jetstream.Stream{}, make(chan struct{})
	q.renewConnection()
	options = append([]nats.Option{
		nats.Name("sbx " + string(role)), nats.CustomInboxPrefix(role.inbox()), nats.MaxReconnects(-1),
		// A write that waited in a buffer could land long after its caller gave up.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if q.renewConnection(); lost != nil && err != nil {
				lost(err)
			}
		}),
		nats.ClosedHandler(func(*nats.Conn) { close(q.closed) }),
		// The default prints. Each such error also fails the call that it concerns.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)
	if q.nc, err = nats.Connect(url, options...); err != nil {
		return err
	}
	if q.js, err = jetstream.New(q.nc, jetstream.WithPublishAsyncTimeout(q.tryTimeout)); err != nil {
		q.nc.Close()
	}
	return err
}

// Persist makes calls wait for as long as the store is full or silent, in place
// of failing. That suits a worker of a fleet, which has results to keep.
func (q *Queue) Persist() { q.patient.Store(true) }

// Close sends what is buffered and closes the connection.
func (q *Queue) Close() { q.nc.Close() }

// connection returns a context that ends when the present connection does.
func (q *Queue) connection() context.Context {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.conn
}

func (q *Queue) renewConnection() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.endConn != nil {
		q.endConn()
	}
	q.conn, q.endConn = context.WithCancel(context.Background())
}

// do calls try until it has an answer from the broker. Since a try that timed
// out may have taken effect, try must be safe to repeat.
func (q *Queue) do(ctx context.Context, try func(context.Context) error) error {
	for since, wait := time.Now(), retryPause; ; wait = min(wait+wait/4, longestPause) {
		err := q.once(ctx, try)
		full := hasCode(err, codeNoResources) || hasCode(err, codeNoAccountRoom)
		switch {
		case err == nil || !full && !transient(err):
			return err
		case q.patient.Load():
		case full:
			return input.WithHint(ErrFull, q.stuckHint)
		case !q.nc.IsConnected():
			since = time.Now()
		case ctx.Err() == nil && time.Since(since) > longestSilence:
			return input.WithHint(fmt.Errorf("%w: %s", ErrUnavailable, err.Error()), q.stuckHint)
		}
		if err := pause(ctx, wait); err != nil {
			return err
		}
	}
}

// once calls try, and gives up on it as soon as the connection is lost.
func (q *Queue) once(ctx context.Context, try func(context.Context) error) error {
	conn := q.connection()
	if q.nc.IsClosed() {
		return nats.ErrConnectionClosed
	}
	if !q.nc.IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, q.tryTimeout)
	defer cancel()
	defer context.AfterFunc(conn, cancel)()
	return try(ctx)
}

// transient tells the lack of an answer from an answer that is an error.
func transient(err error) bool {
	if answer := (*jetstream.APIError)(nil); errors.As(err, &answer) {
		// A broker has many ways to say that it is electing a leader, catching up or overloaded.
		return answer.Code == http.StatusServiceUnavailable || answer.Code == http.StatusTooManyRequests ||
			slices.Contains([]jetstream.ErrorCode{codeWriteInFlight, codeSameIDInFlight, codeStreamOffline, codeConsumerOffline}, answer.ErrorCode)
	}
	return isAny(err, errUnread, context.Canceled, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders,
		nats.ErrDisconnected, nats.ErrConnectionReconnecting, nats.ErrReconnectBufExceeded, nats.ErrHeadersNotSupported,
		jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout, jetstream.ErrTooManyStalledMsgs, jetstream.ErrServerShutdown) || broken(err)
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
