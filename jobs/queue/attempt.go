package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sbx/jobs"
)

// ErrFenced is why an attempt's context ends when the job is no longer its own:
// it was cancelled, or another worker took it over.
var ErrFenced = errors.New("the job was cancelled or taken over")

// largestOutcome is the largest result that is kept in its record.
const largestOutcome = 16 << 10

// An Attempt is one worker's right to run a job. End it with Finish, Retry or
// Release. These take a context of their own, so they work during a shutdown.
type Attempt struct {
	Ref Ref

	claimant *Claimant
	msg      jetstream.Msg
	started  Record
	ctx      context.Context
	stop     context.CancelCauseFunc
}

// Number counts the job's attempts from 1.
func (a *Attempt) Number() int { return a.started.Attempts }

// Context ends when the attempt should stop.
func (a *Attempt) Context() context.Context { return a.ctx }

// Job reads the job. That happens only after the claim, so a job that crashes
// its worker still uses up its attempts.
func (a *Attempt) Job() (*jobs.Job, error) {
	data := a.msg.Data()
	if offset, err := strconv.ParseInt(a.msg.Headers().Get(headerOffset), 10, 64); err == nil {
		line, err := a.claimant.q.OpenManifest(a.ctx, a.Ref.Batch).At(offset)
		if err != nil {
			return nil, err
		}
		data = line.JSON
	}
	job := &jobs.Job{}
	if err := decode("job "+a.Ref.String(), data, job); err != nil {
		return nil, err
	}
	return job, job.Validate()
}

// renew holds off redelivery, and notices a cancellation whose hint was lost.
// Out of touch with the broker, the attempt runs on.
func (a *Attempt) renew() {
	for pause(a.ctx, ackWait/3) == nil {
		_ = a.msg.InProgress()
		if last, err := a.claimant.q.Record(a.ctx, a.Ref); err == nil && last.Seq != a.started.Seq {
			a.stop(ErrFenced)
		}
	}
}

// PutArtifact stores the nth artifact of the result to come.
func (a *Attempt) PutArtifact(n int, r io.Reader) error {
	return a.claimant.q.putBlob(a.ctx, a.Ref.Batch, artifactBlob(a.started.Nonce, n), r)
}

// Finish records the job's result. It returns ErrFenced if the job is no longer
// this attempt's, and the result is then dropped.
func (a *Attempt) Finish(ctx context.Context, result *jobs.Result) error {
	defer a.forget()
	data, err := json.Marshal(outcome{Result: *result, Stdout: []byte(result.Stdout), Stderr: []byte(result.Stderr)})
	if err != nil {
		return err
	}
	record := a.started.end(result.Status, "")
	record.Spend, record.Outcome = result.Spend(), data
	if len(data) > largestOutcome {
		record.Outcome, record.OutcomeStored = nil, true
		if err := a.claimant.q.putBlob(ctx, a.Ref.Batch, outcomeBlob(record.Nonce), bytes.NewReader(data)); err != nil {
			return err
		}
	}
	if err = a.write(ctx, record); err == nil {
		a.ack()
	}
	return err
}

// Retry hands the job back after a fault. The attempt counts.
func (a *Attempt) Retry(ctx context.Context) error {
	return a.handBack(ctx, a.Number(), time.Duration(a.Number())*100*time.Millisecond)
}

// Release hands the job back because the worker is stopping. The attempt does not count.
func (a *Attempt) Release(ctx context.Context) error { return a.handBack(ctx, a.Number()-1, 0) }

func (a *Attempt) handBack(ctx context.Context, attempts int, delay time.Duration) error {
	defer a.forget()
	err := a.write(ctx, &Record{Phase: Released, Attempts: attempts, Worker: a.started.Worker, Nonce: a.started.Nonce})
	if err == nil {
		_ = a.msg.NakWithDelay(delay) // or else it comes back after ackWait
	}
	return err
}

// write appends a record against the fencing token. The broker does not fence
// acknowledgements, so a fenced attempt sends one only for a job that has ended.
func (a *Attempt) write(ctx context.Context, record *Record) error {
	q := a.claimant.q
	if err := q.write(ctx, a.Ref, record, a.started.Seq); !errors.Is(err, ErrConflict) {
		return err
	}
	if last, err := q.Record(ctx, a.Ref); err == nil && last.Phase == Ended {
		a.ack()
	}
	return ErrFenced
}

// ack removes the offer of a job that has ended. If that is lost, the next
// worker to get the offer does it.
func (a *Attempt) ack() { _ = a.msg.Ack() }

func (a *Attempt) forget() {
	a.stop(context.Canceled)
	a.claimant.live.Delete(a.started.Nonce)
}
