package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"sbx/internal/jobspec"
	"sbx/internal/telemetry"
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
	Reporter

	claimant *Claimant
	delivery *Delivery
	started  Record
	ctx      context.Context
	stop     context.CancelCauseFunc

	writing sync.Mutex
	token   uint64 // the number of its last record, which fences it
}

// Number counts the job's attempts from 1.
func (a *Attempt) Number() int { return a.started.Attempts }

// Last reports whether the job ends as an error if this attempt comes to nothing.
func (a *Attempt) Last() bool { return a.started.tries() >= MaxAttempts }

// Context ends when the attempt should stop.
func (a *Attempt) Context() context.Context { return a.ctx }

// Job reads the job. That happens only after the claim, so a job that crashes
// its worker still uses up its attempts.
func (a *Attempt) Job() (*jobs.Job, error) {
	data := a.delivery.msg.Data()
	if len(data) == 0 {
		var err error
		if data, err = a.claimant.q.OpenManifest(a.ctx, a.delivery.post.Batch).Line(a.Ref.Index); err != nil {
			return nil, err
		}
	}
	job := &jobs.Job{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // one could be a restriction that a later version added
	decoder.UseNumber()
	if err := decoder.Decode(job); err != nil {
		return nil, err
	}
	return job, jobspec.Validate(job)
}

// Origin returns the span that the job's offer named, if any, and when it was made.
func (a *Attempt) Origin() (traceParent string, offered time.Time) {
	if meta, err := a.delivery.msg.Metadata(); err == nil {
		offered = meta.Timestamp
	}
	return a.delivery.msg.Headers().Get(telemetry.Header), offered
}

// Behind returns how many offers were left in the job's queue when it was taken.
func (a *Attempt) Behind() int {
	if meta, err := a.delivery.msg.Metadata(); err == nil {
		return int(meta.NumPending)
	}
	return 0
}

// Batch returns the job's.
func (a *Attempt) Batch() *Batch { return a.delivery.post.Batch }

// OpenUpload reads an upload of the job's batch.
func (a *Attempt) OpenUpload(sha256 string) io.Reader {
	return a.claimant.q.readBlob(a.ctx, a.delivery.post.Batch.draft().blob(uploadBlob(sha256)))
}

// renew holds off redelivery, and notices a cancellation whose hint was lost.
// Out of touch with the broker, the attempt runs on.
func (a *Attempt) renew() {
	for pause(a.ctx, a.delivery.post.AckWait/3) == nil {
		a.delivery.Keep()
		// A read that hangs must not cost the next renewal.
		ctx, cancel := context.WithTimeout(a.ctx, a.delivery.post.AckWait/3)
		if last, err := a.claimant.q.Record(ctx, a.Ref, 0); err == nil && !a.holds(last) {
			a.stop(ErrFenced)
		}
		cancel()
	}
}

// holds reports whether a job's last record leaves it to this attempt.
func (a *Attempt) holds(last *Record) bool {
	return last.Phase == Started && last.Nonce == a.started.Nonce
}

// PutArtifact stores the nth artifact of the result to come.
func (a *Attempt) PutArtifact(n int, r io.Reader) error {
	return a.claimant.q.putBlob(a.ctx, artifactBlob(a.Ref, &a.started, n), r)
}

// Finish records the job's result. It returns ErrFenced if the job is no longer
// this attempt's, and the result is then dropped.
func (a *Attempt) Finish(ctx context.Context, result *jobs.Result) error {
	defer a.forget()
	data, err := json.Marshal(outcome{Result: *result, Stdout: []byte(result.Stdout), Stderr: []byte(result.Stderr)})
	if err != nil {
		return err
	}
	record := a.started.endWith(result)
	if record.Outcome = data; len(data) > largestOutcome {
		record.Outcome, record.OutcomeStored = nil, true
		if err := a.claimant.q.putBlob(ctx, outcomeBlob(a.Ref, record), bytes.NewReader(data)); err != nil {
			return err
		}
	}
	if err = a.write(ctx, record); err == nil {
		a.delivery.ack()
	}
	return err
}

// Retry hands the job back after a fault, with its bill so far. The attempt counts.
// The next comes after a pause that doubles with each.
func (a *Attempt) Retry(ctx context.Context, bill jobs.Bill, firstPause time.Duration) error {
	return a.handBack(ctx, bill, a.Number(), firstPause<<(a.started.tries()-1))
}

// Release hands the job back because the worker is stopping. The attempt does not count.
func (a *Attempt) Release(ctx context.Context, bill jobs.Bill) error {
	return a.handBack(ctx, bill, a.Number()-1, 0)
}

func (a *Attempt) handBack(ctx context.Context, bill jobs.Bill, attempts int, delay time.Duration) error {
	defer a.forget()
	record := a.started.then(Released)
	record.setBill(bill)
	record.Attempts = attempts
	err := a.write(ctx, record)
	if err == nil {
		_ = a.delivery.msg.NakWithDelay(delay) // or else it comes back after the ack wait
		a.claimant.q.wake(a.Ref.Batch)
	}
	return err
}

// write appends a record against the fencing token. The broker does not fence
// acknowledgements, so a fenced attempt sends one only for a job that has ended.
func (a *Attempt) write(ctx context.Context, record *Record) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	for q := a.claimant.q; ; {
		if err := q.write(ctx, a.Ref, record, a.token); err == nil {
			a.token = record.Seq
			return nil
		} else if !errors.Is(err, ErrConflict) {
			return err
		}
		last, err := q.Record(ctx, a.Ref, a.started.Round)
		if err != nil {
			return err
		}
		if !a.holds(last) {
			if a.delivery.spent(last) {
				a.delivery.ack()
			}
			return ErrFenced
		}
		a.token = last.Seq // a write that was given up on has landed
	}
}

func (a *Attempt) forget() {
	a.stop(context.Canceled)
	a.claimant.live.Delete(a.started.Nonce)
}
