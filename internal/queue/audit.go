package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/records"
	"sbx/jobs"
)

// A message of the audit stream is some events of one scope, as lines of JSON.
const (
	// auditDelay gathers the events of many short jobs into one write.
	auditDelay   = 200 * time.Millisecond
	auditMessage = 256 << 10
	// auditBacklog is how many bytes a worker keeps while the store does not answer.
	auditBacklog = 32 << 20
	flushWait    = 2 * time.Second
)

// auditSubject returns that of a batch's events, or of a sandbox's that has no batch.
func auditSubject(scope string) string {
	if !token().MatchString(scope) {
		scope = "server"
	}
	return "sbx.audit." + scope
}

type auditPage struct {
	subject string
	lines   []byte
}

// auditPages gathers events into messages.
type auditPages struct {
	pages []*auditPage
	last  map[string]*auditPage // by subject
	size  int                   // of all events, in bytes
}

func (p *auditPages) add(e jobs.Event) {
	line, _ := json.Marshal(e) // plain fields cannot fail
	subject := auditSubject(cmp.Or(e.Batch, e.Sandbox))
	page := p.last[subject]
	if page == nil || len(page.lines) > auditMessage {
		if p.last == nil {
			p.last = map[string]*auditPage{}
		}
		page = &auditPage{subject: subject}
		p.pages, p.last[subject] = append(p.pages, page), page
	}
	page.lines = append(append(page.lines, line...), '\n')
	p.size += len(line)
}

func (q *Queue) putPages(ctx context.Context, pages []*auditPage) error {
	id, msgs := rand.Text(), make([]*nats.Msg, len(pages))
	for i, page := range pages { // the id keeps a second try from storing one twice
		msgs[i] = &nats.Msg{Subject: page.subject, Header: nats.Header{jetstream.MsgIDHeader: {id + strconv.Itoa(i)}}, Data: page.lines}
	}
	return q.publishAll(ctx, msgs)
}

// PutEvents returns once they are in the audit log.
func (q *Queue) PutEvents(ctx context.Context, events ...jobs.Event) error {
	var p auditPages
	for _, e := range events {
		p.add(e)
	}
	return q.putPages(ctx, p.pages)
}

// An Auditor writes a worker's events to the audit log in the background.
type Auditor struct {
	q      *Queue
	worker string
	sub    *nats.Subscription
	due    signal
	turn   chan struct{} // held while it writes
	stop   func()

	mu      sync.Mutex
	waiting auditPages
	// These count the events in waiting, and those that the log will lack. A folded one is many.
	held, dropped int64
}

// NewAuditor returns the auditor of a worker. Close it.
func (q *Queue) NewAuditor(worker string) (_ *Auditor, err error) {
	ctx, stop := context.WithCancel(context.Background())
	a := &Auditor{q: q, worker: worker, due: newSignal(), turn: make(chan struct{}, 1), stop: stop}
	a.sub, err = q.nc.Subscribe(workerSubject(worker, "flush"), func(msg *nats.Msg) {
		if a.flush(ctx) == nil {
			_ = msg.Respond(nil) // the scheduler does not wait for long
		}
	})
	if err != nil {
		stop()
		return nil, err
	}
	go func() {
		for ctx.Err() == nil {
			select {
			case <-a.due:
				_ = pause(ctx, auditDelay)
				_ = a.flush(ctx) // what it could not write is counted
			case <-ctx.Done():
			}
		}
	}()
	return a, nil
}

// Add never blocks. Past the backlog, events are only counted.
func (a *Auditor) Add(e jobs.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.Worker = a.worker; a.waiting.size > auditBacklog {
		a.dropped += e.Count
		return
	}
	a.waiting.add(e)
	a.held += e.Count
	a.due.raise()
}

func (a *Auditor) flush(ctx context.Context) error {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	a.mu.Lock()
	if a.dropped > 0 {
		a.waiting.add(records.Stamp(jobs.Event{
			Level: jobs.LevelCritical, Category: jobs.AboutAccess, Action: "events_lost", Worker: a.worker, Allowed: true,
			Details: map[string]any{"events": a.dropped, "reason": "the store did not take them"},
		}))
	}
	pages, atStake := a.waiting.pages, a.held+a.dropped
	a.waiting, a.held, a.dropped = auditPages{}, 0, 0
	a.mu.Unlock()
	if len(pages) == 0 {
		return nil
	}
	err := a.q.putPages(ctx, pages)
	if err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.dropped += atStake
	}
	return err
}

// Close writes what is left, if the store takes it in time.
func (a *Auditor) Close() error {
	defer a.stop()
	defer a.sub.Unsubscribe() //nolint:errcheck // it ends with the connection too
	ctx, cancel := context.WithTimeout(context.Background(), flushWait)
	defer cancel()
	return a.flush(ctx)
}

// FlushAuditors has workers write what they hold, and waits a little for that.
func (q *Queue) FlushAuditors(ctx context.Context, workers []jobs.Worker) {
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	var all sync.WaitGroup
	defer all.Wait()
	for _, w := range workers {
		all.Go(func() { _ = q.askWorker(ctx, w.Name, "flush", "") }) // its events then come later
	}
}
