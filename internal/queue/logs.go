package queue

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"sbx/internal/wire"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// logDelay batches live output, and spares short jobs from sending any.
	logDelay     = 100 * time.Millisecond
	largestChunk = 256 << 10
)

func logSubject(ref Ref, nonce string) string { return "sbx.log." + ref.tokens() + "." + nonce }

// LiveLog returns a writer that publishes one stream of the attempt's output
// while it runs. It never blocks, so the caller must bound what it writes. What
// is unsent when the attempt ends is dropped: the result has it all.
func (a *Attempt) LiveLog(stream wire.Stream) io.Writer { return &liveLog{attempt: a, stream: stream} }

type liveLog struct {
	attempt *Attempt
	stream  wire.Stream

	mu      sync.Mutex
	pending []byte
	sending bool
	sent    int64
}

func (l *liveLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, p...)
	if !l.sending {
		l.sending = true
		time.AfterFunc(logDelay, l.send)
	}
	return len(p), nil
}

func (l *liveLog) send() {
	a, q := l.attempt, l.attempt.claimant.q
	for chunk := l.take(); len(chunk.Data) > 0 && a.ctx.Err() == nil; chunk = l.take() {
		data, _ := json.Marshal(chunk) // plain fields cannot fail
		// After a failure, followers wait for the result.
		_ = q.do(a.ctx, func(ctx context.Context) error {
			_, err := q.js.Publish(ctx, logSubject(a.Ref, a.started.Nonce), data, jetstream.WithRetryAttempts(0))
			return err
		})
		if len(chunk.Data) < largestChunk {
			_ = pause(a.ctx, logDelay)
		}
	}
}

func (l *liveLog) take() wire.LogChunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.pending), largestChunk)
	chunk := wire.LogChunk{Stream: l.stream, Offset: l.sent, Data: l.pending[:n:n]}
	l.pending, l.sent, l.sending = l.pending[n:], l.sent+int64(n), n > 0
	return chunk
}

// ReadLiveLog returns up to limit chunks of the last attempt in a record, after
// a cursor that starts at zero, and the cursor to go on from. A chunk may repeat.
func (q *Queue) ReadLiveLog(ctx context.Context, ref Ref, record *Record, cursor uint64, limit int) ([]wire.LogChunk, uint64, error) {
	var chunks []wire.LogChunk
	for record.Nonce != "" && len(chunks) < limit {
		msg, err := q.next(ctx, streamLogs, logSubject(ref, record.Nonce), cursor+1)
		if errors.Is(err, ErrNotFound) {
			break
		}
		var chunk wire.LogChunk
		if err == nil {
			err = decode(msg.Subject, msg.Data, &chunk)
		}
		if err != nil {
			return nil, 0, err
		}
		chunks, cursor = append(chunks, chunk), msg.Sequence
	}
	return chunks, cursor, nil
}
