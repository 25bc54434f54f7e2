package queue

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"sbx/jobs"
)

// Phase is where a job stands.
type Phase string

// The phases. A job with no record is waiting too.
const (
	Started  Phase = "started"
	Released Phase = "released" // handed back, and waiting again
	Ended    Phase = "ended"    // no record ever follows
)

// Record is one step in a job's life.
type Record struct {
	Phase Phase `json:"phase"`
	// Attempts counts those so far, less any that a worker handed back untroubled.
	Attempts int `json:"attempts"`
	// Worker and Nonce name the last attempt, if there was one.
	Worker string `json:"worker,omitempty"`
	Nonce  string `json:"nonce,omitempty"`

	// The rest is set when the job has ended.
	Status jobs.Status `json:"status,omitempty"`
	Spend  jobs.Spend  `json:"spend,omitzero"`
	// Message explains an end that no attempt reported, such as a cancellation.
	Message string `json:"message,omitempty"`
	// An attempt's Outcome is here, or in a blob if it is large.
	Outcome       json.RawMessage `json:"outcome,omitempty"`
	OutcomeStored bool            `json:"outcome_stored,omitempty"`

	// Seq is the record's number in the stream: an attempt's fencing token.
	Seq uint64 `json:"-"`
}

// outcome is a result as stored. JSON strings would not keep output byte for byte.
type outcome struct {
	jobs.Result
	Stdout []byte `json:"stdout"`
	Stderr []byte `json:"stderr"`
}

// Record returns a job's last record, which is zero if it has none.
func (q *Queue) Record(ctx context.Context, ref Ref) (*Record, error) {
	msg, err := q.last(ctx, streamState, ref.stateSubject())
	if errors.Is(err, ErrNotFound) {
		return &Record{}, nil
	} else if err != nil {
		return nil, err
	}
	record := &Record{Seq: msg.Sequence}
	return record, decode(msg.Subject, msg.Data, record)
}

// LastSeq returns the number of a batch's newest record, or zero.
func (q *Queue) LastSeq(ctx context.Context, batch string) (uint64, error) {
	msg, err := q.last(ctx, streamState, "sbx.job."+batch+".*")
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return msg.Sequence, nil
}

// write appends a record after the one numbered after, and sets its Seq.
func (q *Queue) write(ctx context.Context, ref Ref, record *Record, after uint64) error {
	data, err := json.Marshal(record)
	if err == nil {
		record.Seq, err = q.append(ctx, streamState, ref.stateSubject(), data, after)
	}
	return err
}

// Result returns what the attempt behind a record reported. It is nil if none
// did, or if a power cut took the blob and left the record.
func (q *Queue) Result(ctx context.Context, ref Ref, record *Record) (*jobs.Result, error) {
	data := []byte(record.Outcome)
	if record.OutcomeStored {
		var err error
		if data, err = io.ReadAll(q.openBlob(ctx, ref.Batch, outcomeBlob(record.Nonce)).from(0)); errors.Is(err, ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	if len(data) == 0 {
		return nil, nil
	}
	var o outcome
	if err := decode("result of "+ref.String(), data, &o); err != nil {
		return nil, err
	}
	o.Result.Stdout, o.Result.Stderr = string(o.Stdout), string(o.Stderr)
	return &o.Result, nil
}

// CancelledMessage is the message of a cancelled job's result.
const CancelledMessage = "cancelled by a user"

// Cancel ends a job that has no result, and reports whether it did. The record
// fences out a running attempt, whose worker is then told to stop.
func (q *Queue) Cancel(ctx context.Context, ref Ref) (bool, error) {
	for {
		last, err := q.Record(ctx, ref)
		if err != nil || last.Phase == Ended {
			return false, err
		}
		err = q.write(ctx, ref, last.end(jobs.Cancelled, CancelledMessage), last.Seq)
		if errors.Is(err, ErrConflict) {
			continue
		}
		if err == nil && last.Phase == Started {
			q.hint(controlSubject(last.Worker, "kill"), last.Nonce)
		}
		return err == nil, err
	}
}

// end returns the record that ends a job on behalf of someone other than its attempt.
func (r *Record) end(status jobs.Status, message string) *Record {
	return &Record{Phase: Ended, Attempts: r.Attempts, Worker: r.Worker, Nonce: r.Nonce, Status: status, Message: message}
}

// Event is a record and the job that it belongs to.
type Event struct {
	Index int
	Record
}

// Follow sends a batch's records after the one numbered after, in order, until
// ctx ends or one cannot be read.
func (q *Queue) Follow(ctx context.Context, batch string, after uint64, events chan<- Event) error {
	var consumer jetstream.Consumer
	err := q.do(ctx, func(ctx context.Context) (err error) {
		consumer, err = q.js.OrderedConsumer(ctx, streamState, jetstream.OrderedConsumerConfig{
			FilterSubjects: []string{"sbx.job." + batch + ".*"},
			DeliverPolicy:  jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
		})
		return err
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(256))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		ref, ok := refOf(msg.Subject())
		if !ok {
			continue
		}
		event := Event{Index: ref.Index, Record: Record{Seq: meta.Sequence.Stream}}
		if err := decode(msg.Subject(), msg.Data(), &event.Record); err != nil {
			return err
		}
		select {
		case events <- event:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
