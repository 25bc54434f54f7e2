package queue

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/internal/telemetry"
	"sbx/internal/wire"
	"sbx/jobs"
)

const (
	// headerAttempt marks what a worker publishes on a usage subject, which it has counted already.
	headerAttempt = "Sbx-Attempt"
	// stockInbox is where stock clients take their replies. sbx itself never uses it.
	stockInbox = "_INBOX."
	// lastReportsWait bounds the wait for the reports that are on their way when a job ends.
	lastReportsWait = 2 * time.Second
)

// Earlier returns what the job's earlier attempts in this round have spent, or may have.
func (a *Attempt) Earlier() jobs.Bill { return a.started.Bill }

// Hold records the job's bill so far, and how much more the attempt may spend
// before it records again. Should it be lost, that much counts as spent. It
// returns ErrFenced if the job is no longer this attempt's.
func (a *Attempt) Hold(ctx context.Context, bill jobs.Bill, more jobs.Spend) error {
	record := a.started.then(Started)
	record.setBill(bill)
	record.Held = more
	return a.write(ctx, record)
}

// A Reporter is the place in the fleet of a job's attempt, or of a persistent sandbox.
type Reporter struct {
	q         *Queue
	id, nonce string
}

// NewReporter returns that of a persistent sandbox.
func (q *Queue) NewReporter(id string) Reporter { return Reporter{q, id, id} }

// HearUsage passes on the reports that others publish on the job's usage subject,
// and sends what hear returns to those that ask for a reply. When stop returns,
// all that the broker had received until then has been heard, unless it is away.
func (r Reporter) HearUsage(hear func(report []byte) (reply []byte)) (stop func(), _ error) {
	nc := r.q.nc
	sub, err := nc.Subscribe(wire.UsageSubject(r.id), func(msg *nats.Msg) {
		if msg.Header.Get(headerAttempt) != "" {
			return
		}
		// Any other subject could be one of the store's, which the sender may not write.
		if reply := hear(msg.Data); strings.HasPrefix(msg.Reply, stockInbox) {
			_ = msg.Respond(reply) // the sender asks again
		}
	})
	return func() {
		heard := make(chan struct{})
		if r.q.responsive(context.Background(), lastReportsWait) && nc.Barrier(func() { close(heard) }) == nil {
			select {
			case <-heard:
			case <-time.After(lastReportsWait):
			}
		}
		_ = sub.Unsubscribe()
	}, err
}

// PublishUsage tells whoever listens on the job's usage subject. Nothing is counted by it.
func (r Reporter) PublishUsage(ctx context.Context, event []byte) {
	header := nats.Header{headerAttempt: {r.nonce}, telemetry.Header: {telemetry.TraceParent(ctx)}}
	_ = r.q.nc.PublishMsg(&nats.Msg{Subject: wire.UsageSubject(r.id), Header: header, Data: event})
}
