package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/singleflight"

	"sbx/jobs"
)

// MaxAttempts is how often a job is tried in a round before it ends as an error.
const MaxAttempts = 5

// ErrSuspect means that a job has lost its worker, and has one attempt left. It may
// be what ends workers, or only the neighbour of such a job, so it must run alone.
var ErrSuspect = errors.New("the job must run alone")

func workerSubject(worker, verb string) string { return "sbx.worker." + worker + "." + verb }

// A Claimant claims jobs for one worker, and answers for its attempts.
type Claimant struct {
	q       *Queue
	worker  string
	sub     *nats.Subscription
	live    sync.Map // nonce to *Attempt
	pinning singleflight.Group
}

// NewClaimant returns a claimant. The worker's name must be unique, and safe as
// a subject token.
func (q *Queue) NewClaimant(worker string) (*Claimant, error) {
	c := &Claimant{q: q, worker: worker}
	var err error
	c.sub, err = q.nc.Subscribe(workerSubject(worker, "*"), func(msg *nats.Msg) {
		attempt, live := c.live.Load(string(msg.Data))
		switch {
		case msg.Subject == workerSubject(worker, "ping"):
			_ = msg.Respond(fmt.Append(nil, live)) // an asker that hears nothing asks again
		case msg.Subject == workerSubject(worker, "kill") && live:
			attempt.(*Attempt).stop(ErrFenced)
		}
	})
	return c, err
}

// Close stops answering. End all attempts first.
func (c *Claimant) Close() { _ = c.sub.Unsubscribe() }

// Claim makes an attempt at a delivered job. It returns nil if the job has a
// result or is running elsewhere, and ErrSuspect if the job must run alone and
// would not. The attempt's context ends with ctx.
func (c *Claimant) Claim(ctx context.Context, d *Delivery, alone bool) (*Attempt, error) {
	a := &Attempt{Ref: d.ref, claimant: c, delivery: d, started: Record{Phase: Started, Class: d.class, Worker: c.worker, Nonce: rand.Text()}}
	a.Reporter = Reporter{c.q, a.Ref.String(), a.started.Nonce}
	a.ctx, a.stop = context.WithCancelCause(ctx)
	c.live.Store(a.started.Nonce, a) // before anyone can read of it and ask
	claimed, err := c.claim(ctx, a, alone)
	if !claimed {
		a.forget()
		return nil, err
	}
	go a.renew()
	return a, nil
}

func (c *Claimant) claim(ctx context.Context, a *Attempt, alone bool) (bool, error) {
	d := a.delivery
	for last := (&Record{Round: d.post.Round}); ; { // most jobs have no record, so write before reading
		var err error
		switch {
		case d.spent(last):
			d.ack()
			return false, nil
		case last.Phase == Started && last.Nonce == a.started.Nonce: // a write that seemed to fail has landed
			a.token = last.Seq
			return true, nil
		case last.Phase == Started && c.q.running(ctx, last.Worker, last.Nonce, d):
			return false, nil // not acknowledged: the job must come back if that attempt dies
		case last.tries() >= MaxAttempts:
			message := fmt.Sprintf("gave up after %d attempts: its worker was lost each time", last.tries())
			err = c.q.write(ctx, a.Ref, last.end(jobs.Error, message), last.Seq)
		case last.tries() == MaxAttempts-1 && last.Phase == Started && !alone:
			return false, ErrSuspect
		default:
			a.started.Round, a.started.Attempts, a.started.Earlier = last.Round, last.Attempts+1, last.Earlier
			a.started.setBill(last.charges())
			if err = c.q.write(ctx, a.Ref, &a.started, last.Seq); err == nil {
				a.token = a.started.Seq
				return true, nil
			}
		}
		if err != nil && !errors.Is(err, ErrConflict) {
			return false, err
		}
		if last, err = c.q.Record(ctx, a.Ref, d.post.Round); err != nil {
			return false, err
		}
	}
}

// running asks a worker whether an attempt is still going, and allows it half
// the ack wait to answer. A wrong "no" only wastes work: the
// compare-and-set keeps the result single.
func (q *Queue) running(ctx context.Context, worker, nonce string, d *Delivery) bool {
	grace := d.post.AckWait / 2
	d.Keep()
	for conn, deadline := q.connection(), time.Now().Add(grace); time.Now().Before(deadline); {
		answer, err := q.ping(ctx, worker, nonce, grace/3)
		if err == nil {
			return answer
		}
		if conn.Err() != nil || !q.responsive(ctx, grace/3) { // the silence may be our own
			conn, deadline = q.connection(), time.Now().Add(grace)
		}
		if pause(ctx, 5*retryPause) != nil || q.nc.IsClosed() {
			return true
		}
	}
	return false
}

func (q *Queue) ping(ctx context.Context, worker, nonce string, timeout time.Duration) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := q.nc.RequestWithContext(ctx, workerSubject(worker, "ping"), []byte(nonce))
	return err == nil && string(reply.Data) == "true", err
}

// responsive reports whether the broker itself answers.
func (q *Queue) responsive(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return q.nc.IsConnected() && q.nc.FlushWithContext(ctx) == nil
}
