package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"sbx/cmd/internal/datadir"
	"sbx/internal/input"
	"sbx/internal/queue"
	"sbx/internal/scheduler"
)

// fullPercent is how much of an account's storage may be in use before new
// batches are refused.
const fullPercent = 80

// External is a scheduler on an operator's broker.
type External struct {
	Config
	Broker queue.Remote
	// Replicas is that of a new store's streams. Zero leaves it to the broker's kind.
	Replicas int
}

// Run serves until ctx ends.
func (e *External) Run(ctx context.Context) error {
	front, err := e.frontOf(e.Listen)
	if err != nil {
		return err
	}
	listener, err := e.listen(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	// From the start, or a command would meanwhile make a store of its own here.
	lock := e.Dir.Lock(datadir.ServerLock)
	defer lock.Close()
	_, _ = datadir.Take(ctx, lock, time.Second) // it is tried again below

	q, err := queue.Dial(ctx, queue.AsScheduler, e.Broker, e.Log)
	if err != nil {
		return err
	}
	defer q.Close()
	ctx, stop := q.Guard(ctx)
	defer stop()
	if err := e.provision(ctx, q); err != nil {
		return err
	}
	certificate, pin, err := e.identity(ctx, q, front)
	if err != nil {
		return err
	}
	fleet := e.fleet(front, pin)
	s, err := e.newScheduler(q, &fleet, func(ctx context.Context) error { return room(ctx, q) })
	if err != nil {
		return err
	}
	defer e.servePublic(ctx, listener, s, front, certificate)()

	var private sync.WaitGroup
	defer private.Wait()
	defer stop()
	private.Go(func() { e.serveSocket(ctx, lock, s) })
	e.Ready(fleet)
	if err := s.Run(ctx); err != nil {
		return err
	}
	return q.Err()
}

// serveSocket serves the operator from when it has the lock until ctx ends. Schedulers may
// share a data directory: one serves its socket, and the others stand by.
func (e *External) serveSocket(ctx context.Context, lock *flock.Flock, s *scheduler.Scheduler) {
	if held, _ := lock.TryLockContext(ctx, time.Second); !held {
		return
	}
	stop, err := e.servePrivate(ctx, datadir.ServerAPI, s)
	if err != nil {
		e.Log.Error("cannot serve the data directory's socket", "error", err)
		return
	}
	<-ctx.Done()
	stop()
}

// provision sets the store up or checks it, and waits for a cluster that is still forming.
func (e *External) provision(ctx context.Context, q *queue.Queue) error {
	replicas := e.Replicas
	if replicas == 0 {
		replicas = q.Replicas()
	}
	for said := ""; ; {
		err := q.Provision(ctx, replicas)
		if err == nil || errors.Is(err, queue.ErrIncompatible) {
			return err
		}
		if ctx.Err() == nil && err.Error() != said {
			said = err.Error()
			e.Log.Warn("cannot open the store yet", "error", err, "replicas", replicas, "hint", input.HintOf(err))
		}
		if !pause(ctx, time.Second) {
			return context.Cause(ctx)
		}
	}
}

// room goes by the account's limit, because a client cannot see the broker's disks.
func room(ctx context.Context, q *queue.Queue) error {
	used, limit, err := q.Usage(ctx)
	if err != nil || limit <= 0 || used < limit/100*fullPercent {
		return err
	}
	return input.WithHint(
		fmt.Errorf("%w: %d of %d MiB are in use, and the rest is kept for results", queue.ErrFull, used>>20, limit>>20),
		"sbx rm deletes old batches; or raise the account's max_file on the broker")
}
