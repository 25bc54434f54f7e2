package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sbx/jobs"
)

// AuditCursor is the place of an event: its message, and its line in that, from 1.
type AuditCursor struct{ Seq, Line uint64 }

func (c AuditCursor) String() string { return fmt.Sprintf("%d.%d", c.Seq, c.Line) }

// ParseAuditCursor is the inverse of AuditCursor.String.
func ParseAuditCursor(text string) (c AuditCursor, ok bool) {
	_, err := fmt.Sscanf(text, "%d.%d", &c.Seq, &c.Line)
	return c, err == nil && c.String() == text
}

// AuditRange says which part of the log to read.
type AuditRange struct {
	// Scope is the id of a batch or of a sandbox outside any, or empty for all.
	Scope string
	After AuditCursor
	// Since may spare the reading of older events.
	Since time.Time
	// Follow waits for more until the context ends.
	Follow bool
	// CaughtUp, if set, is called each time that all there is has been visited.
	CaughtUp func() error
}

// clockError is how far a worker's clock may be ahead of the broker's.
const clockError = 10 * time.Minute

// ReadAudit visits events in the order in which they were stored.
func (q *Queue) ReadAudit(ctx context.Context, r AuditRange, visit func(*jobs.Event) error) error {
	if r.CaughtUp == nil {
		r.CaughtUp = func() error { return nil }
	}
	subject := "sbx.audit.*"
	if r.Scope != "" {
		if !token().MatchString(r.Scope) {
			return r.CaughtUp()
		}
		subject = auditSubject(r.Scope)
	}
	config := jetstream.OrderedConsumerConfig{FilterSubjects: []string{subject}, InactiveThreshold: 30 * time.Second}
	if r.After.Seq > 0 {
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.After.Seq
	} else if !r.Since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, new(r.Since.Add(-clockError))
	}
	var consumer jetstream.Consumer
	err := q.do(ctx, func(ctx context.Context) (err error) {
		consumer, err = q.js.OrderedConsumer(ctx, streamAudit, config)
		return err
	})
	if err != nil {
		return err
	}
	defer q.dropConsumer(streamAudit, consumer)
	// A log that grows faster than it is read must still come to an end.
	left := consumer.CachedInfo().NumPending
	messages, err := consumer.Messages(jetstream.PullMaxMessages(32))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		if left == 0 {
			if err := r.CaughtUp(); err != nil || !r.Follow {
				return err
			}
		}
		wait, cancel := context.WithTimeout(ctx, followCheck)
		msg, err := messages.Next(jetstream.NextContext(wait))
		if cancel(); ctx.Err() != nil {
			return ctx.Err()
		} else if errors.Is(err, context.DeadlineExceeded) { // what was pending may have been trimmed
			if info, err := consumer.Info(ctx); err == nil && info.NumPending == 0 && (info.Delivered.Consumer == 0 || info.Delivered.Stream <= r.After.Seq) {
				left = 0
			}
			continue
		} else if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err == nil {
			err = visitPage(msg.Data(), meta.Sequence.Stream, r.After, visit)
		}
		if err != nil {
			return err
		}
		r.After, left = AuditCursor{Seq: meta.Sequence.Stream}, min(max(left, 1)-1, meta.NumPending)
	}
}

func visitPage(lines []byte, seq uint64, after AuditCursor, visit func(*jobs.Event) error) error {
	at := AuditCursor{Seq: seq}
	for line := range bytes.Lines(lines) {
		if at.Line++; seq == after.Seq && at.Line <= after.Line {
			continue
		}
		e := &jobs.Event{}
		if err := decode("audit event "+at.String(), line, e); err != nil {
			return err
		}
		e.Cursor = at.String()
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// LastEvent returns the one that was stored last of a scope, or ErrNotFound.
func (q *Queue) LastEvent(ctx context.Context, scope string) (last *jobs.Event, _ error) {
	msg, err := q.last(ctx, streamAudit, auditSubject(scope))
	if err != nil {
		return nil, err
	}
	err = visitPage(msg.Data, msg.Sequence, AuditCursor{}, func(e *jobs.Event) error {
		last = e
		return nil
	})
	if err == nil && last == nil {
		err = ErrNotFound
	}
	return last, err
}

// ClearAudit removes the events of a scope, or all if that is empty.
func (q *Queue) ClearAudit(ctx context.Context, scope string) error {
	if scope == "" {
		return q.purge(ctx, streamAudit, "sbx.audit.*")
	} else if !token().MatchString(scope) {
		return ErrNotFound
	}
	return q.purge(ctx, streamAudit, auditSubject(scope))
}

// TrimAudit removes the oldest events until the log has at most so many bytes.
func (q *Queue) TrimAudit(ctx context.Context, most uint64) error {
	return q.withStream(ctx, streamAudit, func(ctx context.Context, _ jetstream.Stream) error {
		for {
			stream, err := q.js.Stream(ctx, streamAudit)
			if err != nil {
				return err
			}
			state := stream.CachedInfo().State
			if state.Bytes <= most {
				return nil
			}
			// Messages differ in size, so take half of what the average suggests.
			excess := uint64(float64(state.Msgs) * float64(state.Bytes-most) / float64(state.Bytes) / 2)
			if err := stream.Purge(ctx, jetstream.WithPurgeSequence(state.FirstSeq+max(excess, 1))); err != nil {
				return err
			}
		}
	})
}
