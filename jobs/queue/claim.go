package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/jobs"
)

const (
	// MaxAttempts is how often a job is tried before it ends as an error.
	MaxAttempts = 5
	// pingGrace is how long a worker has to answer for an attempt, which is far
	// longer than it needs to reconnect.
	pingGrace = 1500 * time.Millisecond
)

func controlSubject(worker, verb string) string { return "sbx.ctl." + worker + "." + verb }

// A Claimant claims jobs for one worker, and answers for its attempts.
type Claimant struct {
	q      *Queue
	worker string
	sub    *nats.Subscription
	live   sync.Map // nonce to *Attempt
}

// NewClaimant returns a claimant. The worker's name must be unique, and safe as
// a subject token.
func (q *Queue) NewClaimant(worker string) (*Claimant, error) {
	c := &Claimant{q: q, worker: worker}
	var err error
	c.sub, err = q.nc.Subscribe(controlSubject(worker, "*"), func(msg *nats.Msg) {
		attempt, live := c.live.Load(string(msg.Data))
		switch {
		case msg.Subject == controlSubject(worker, "ping"):
			_ = msg.Respond(fmt.Append(nil, live)) // an asker that hears nothing asks again
		case live:
			attempt.(*Attempt).stop(ErrFenced)
		}
	})
	return c, err
}

// Close stops answering. End all attempts first.
func (c *Claimant) Close() { _ = c.sub.Unsubscribe() }

// Claim makes an attempt at a delivered job. It returns nil if the job has a
// result or is running elsewhere. The attempt's context ends with ctx.
func (c *Claimant) Claim(ctx context.Context, d *Delivery) (*Attempt, error) {
	a := &Attempt{Ref: d.ref, claimant: c, msg: d.msg, started: Record{Phase: Started, Worker: c.worker, Nonce: rand.Text()}}
	a.ctx, a.stop = context.WithCancelCause(ctx)
	c.live.Store(a.started.Nonce, a) // before anyone can read of it and ask
	claimed, err := c.claim(ctx, a)
	if !claimed {
		a.forget()
		return nil, err
	}
	go a.renew()
	return a, nil
}

func (c *Claimant) claim(ctx context.Context, a *Attempt) (bool, error) {
	for last := (&Record{}); ; { // most jobs have no record, so write before reading
		var err error
		switch {
		case last.Phase == Ended:
			a.ack()
			return false, nil
		case last.Phase == Started && c.q.running(ctx, last):
			return false, nil // not acknowledged: the job must come back if that attempt dies
		case last.Attempts >= MaxAttempts:
			message := fmt.Sprintf("gave up after %d attempts: its worker was lost each time", last.Attempts)
			err = c.q.write(ctx, a.Ref, last.end(jobs.Error, message), last.Seq)
		default:
			a.started.Attempts = last.Attempts + 1
			if err = c.q.write(ctx, a.Ref, &a.started, last.Seq); err == nil {
				return true, nil
			}
		}
		if err != nil && !errors.Is(err, ErrConflict) {
			return false, err
		}
		if last, err = c.q.Record(ctx, a.Ref); err != nil {
			return false, err
		}
	}
}

// running asks whether the attempt in a record is still going. A wrong "no"
// only wastes work: the compare-and-set keeps the result single.
func (q *Queue) running(ctx context.Context, record *Record) bool {
	for deadline := time.Now().Add(pingGrace); time.Now().Before(deadline); {
		if !q.nc.IsConnected() { // the silence is our own
			deadline = time.Now().Add(pingGrace)
		} else if answer, err := q.ping(ctx, record.Worker, record.Nonce); err == nil {
			return answer
		}
		if pause(ctx, 5*retryPause) != nil {
			return true
		}
	}
	return false
}

func (q *Queue) ping(ctx context.Context, worker, nonce string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, pingGrace)
	defer cancel()
	reply, err := q.nc.RequestWithContext(ctx, controlSubject(worker, "ping"), []byte(nonce))
	return err == nil && string(reply.Data) == "true", err
}

// Answers reports whether a worker is connected and answering.
func (q *Queue) Answers(ctx context.Context, worker string) bool {
	_, err := q.ping(ctx, worker, "")
	return err == nil
}
