package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sbx/cmd/internal/datadir"
	"sbx/cmd/internal/store"
	"sbx/internal/input"
	"sbx/internal/queue"
)

const (
	// diskPoll is how often the free space and the broker's health are looked at.
	diskPoll = 200 * time.Millisecond
	// restartPause is the time between tries at opening a store that has failed.
	restartPause = 2 * time.Second
)

// Embedded is a server with a broker of its own.
type Embedded struct {
	Config
	// BrokerListen is nil for the API's host and the next port.
	BrokerListen *Address
	Sync         store.Sync

	dialer  store.Dialer
	reserve *store.Reserve
	served  bool
}

// Connect returns a worker's connection to the broker, which follows it through restarts.
func (e *Embedded) Connect() (*queue.Queue, error) { return queue.Connect(queue.AsWorker, &e.dialer) }

// Run serves until ctx ends. Once it has served, it opens a store that has
// failed again and again, while workers keep their results.
func (e *Embedded) Run(ctx context.Context) error {
	unlock, err := e.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if e.BrokerListen == nil {
		if e.BrokerListen = (&Address{Host: e.Listen.Host}); e.Listen.Port != 0 {
			e.BrokerListen.Port = e.Listen.Port + 1
		}
	}
	e.reserve = store.NewReserve(e.Dir.Path, e.Log)
	defer e.reserve.Close()
	for {
		e.reserve.Adjust()
		err := e.host(ctx)
		if !e.served || ctx.Err() != nil || errors.Is(err, queue.ErrIncompatible) {
			return err
		}
		e.Log.Error("the store has failed; opening it again", "error", err)
		if !pause(ctx, restartPause) {
			return nil
		}
	}
}

// lock makes the data directory this server's. Commands that work embedded in it hand it over.
func (e *Embedded) lock(ctx context.Context) (unlock func(), err error) {
	server, claim, files := e.Dir.Lock(datadir.ServerLock), e.Dir.Lock(datadir.ClaimLock), e.Dir.Lock(datadir.StoreLock)
	release := func() { _, _, _ = files.Close(), claim.Close(), server.Close() }
	taken, err := datadir.Take(ctx, server, time.Second)
	if err == nil && !taken {
		err = input.WithHint(fmt.Errorf("another server is running on %s", e.Dir.Path), "stop it, or name another data directory with --data-dir")
	}
	if err == nil {
		_, err = claim.TryLockContext(ctx, datadir.LockPoll)
	}
	if err == nil {
		slow := time.AfterFunc(5*time.Second, func() { e.Log.Warn("waiting for another sbx command to hand the store over") })
		defer slow.Stop()
		_, err = files.TryLockContext(ctx, datadir.LockPoll)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// host runs the broker, the scheduler and the API until ctx ends or the store fails.
func (e *Embedded) host(ctx context.Context) (err error) {
	apiFront, badAPI := e.frontOf(e.Listen)
	brokerFront, badBroker := e.frontOf(*e.BrokerListen)
	if err := cmp.Or(badAPI, badBroker); err != nil {
		return err
	}
	listener, err := e.listen(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	port := &store.Port{Host: e.BrokerListen.Host, Number: e.BrokerListen.Port, TLS: brokerFront.secure}
	st, err := store.Open(context.WithoutCancel(ctx), e.Dir, store.Options{Sync: e.Sync, Dialer: &e.dialer, Port: port, Log: e.Log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()

	certificate, pin, err := e.identity(ctx, st.Queue, apiFront, brokerFront)
	if err != nil {
		return err
	}
	number, err := st.Accept(ctx, certificate)
	if err != nil {
		return input.WithHint(fmt.Errorf("open the broker's port: %w", err), "name another address with --nats-listen")
	}
	e.BrokerListen.Port = number
	fleet := e.fleet(apiFront, pin)
	fleet.Broker, fleet.GrantsChanged = new(brokerFront.endpoint("nats", "tls", number, pin)), st.ReloadGrants
	s, err := e.newScheduler(st.Queue, &fleet, e.reserve.Room)
	if err != nil {
		return err
	}

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer e.servePublic(running, listener, s, apiFront, certificate)()
	for _, socket := range []datadir.Socket{datadir.ServerAPI, datadir.HostAPI} {
		stop, err := e.servePrivate(running, socket, s)
		if err != nil {
			return err
		}
		defer stop()
	}
	var watcher sync.WaitGroup
	watcher.Go(func() { fail(e.watch(running, st)) })
	e.served = true
	e.Ready(fleet)
	if err = s.Run(running); err == nil && ctx.Err() == nil {
		err = context.Cause(running)
	}
	fail(nil)
	watcher.Wait()
	return err
}

// watch looks after the disk's reserve until ctx ends, or returns why the store has failed.
func (e *Embedded) watch(ctx context.Context, st *store.Store) error {
	for pause(ctx, diskPoll) {
		e.reserve.Adjust()
		if err := st.Failure(); err != nil {
			return err
		}
	}
	return nil
}
