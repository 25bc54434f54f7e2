// Package embedded lets commands share one broker and scheduler without a
// server. Each command that uses a data directory becomes a Member. Whichever
// holds the directory's lock is the host, and serves the others over two unix
// sockets; when it ends, another takes the lock and their connections resume.
// An sbx serve that starts meanwhile becomes their host.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"sbx/client"
	"sbx/cmd/internal/datadir"
	"sbx/cmd/internal/store"
	"sbx/internal/queue"
)

// Member is one command's use of a data directory.
type Member struct {
	// Client calls the scheduler, wherever it runs.
	Client *client.Client

	dir    *datadir.Dir
	sync   store.Sync
	log    *slog.Logger
	dialer store.Dialer
	fail   context.CancelCauseFunc
	keeper *flock.Flock // nil unless it holds that lock
	hosted atomic.Bool

	mu    sync.Mutex
	leave func() error // ends the standing by or hosting, and says if that had failed
}

// Join opens a data directory, and creates it if need be. The context that it
// returns also ends, with the cause, if this member fails as the host.
func Join(ctx context.Context, path string, sync store.Sync, log *slog.Logger) (*Member, context.Context, error) {
	return join(ctx, path, sync, log, nil)
}

// Keep is Join for a member that is going to stay. Unless another such has come first,
// it becomes the host, so that no command's end breaks off the requests of others.
func Keep(ctx context.Context, path string, sync store.Sync, log *slog.Logger) (*Member, context.Context, error) {
	keeper := flock.New(filepath.Join(path, string(datadir.KeeperLock)))
	if taken, _ := datadir.Take(ctx, keeper, 10*datadir.LockPoll); !taken {
		keeper = nil
	}
	m, ctx, err := join(ctx, path, sync, log, keeper)
	for err == nil && m.Keeps() && !m.hosted.Load() && !m.claimed() && ctx.Err() == nil {
		time.Sleep(datadir.LockPoll)
	}
	return m, ctx, err
}

// Keeps reports whether other members count on this one to stay.
func (m *Member) Keeps() bool { return m.keeper != nil }

func join(ctx context.Context, path string, sync store.Sync, log *slog.Logger, keeper *flock.Flock) (*Member, context.Context, error) {
	dir, err := datadir.Open(path)
	if err != nil {
		return nil, nil, err
	}
	m := &Member{Client: client.New(dir.Dialer(datadir.HostAPI)), dir: dir, sync: sync, log: log, keeper: keeper}
	m.dialer.Elsewhere = dir.Dialer(datadir.HostBroker)

	ctx, m.fail = context.WithCancelCause(ctx)
	if err := m.enter(); err != nil {
		return nil, nil, errors.Join(err, dir.Close())
	}
	return m, ctx, nil
}

// enter starts standing by. That outlasts the command's context, so that an
// interrupted command can hand its jobs back.
func (m *Member) enter() error {
	ctx, cancel := context.WithCancel(context.Background())
	settled, done := make(chan struct{}), make(chan struct{})
	var err error
	go func() {
		defer close(done)
		if err = m.standBy(ctx, sync.OnceFunc(func() { close(settled) })); err != nil {
			m.fail(err)
		}
	}()
	m.leave = func() error {
		cancel()
		<-done
		return err
	}
	select {
	case <-settled:
		return nil
	case <-done:
		return m.leave()
	}
}

// Aside lets another member be the host for the length of a call.
func (m *Member) Aside(call func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leave() == nil {
		call()
		_ = m.enter() // a failure ends the member's context, and Close reports it
	}
}

// standBy hosts whenever it can have the lock, until ctx ends. It calls settled
// once it is serving or has found that the lock is another's.
func (m *Member) standBy(ctx context.Context, settled func()) error {
	for {
		if err := m.hostIfFree(ctx, settled); err != nil {
			return err
		}
		settled()
		select {
		case <-time.After(datadir.LockPoll):
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *Member) hostIfFree(ctx context.Context, serving func()) error {
	if ctx.Err() != nil || m.claimed() {
		return nil
	}
	lock := m.dir.Lock(datadir.StoreLock)
	defer lock.Close()
	if held, err := lock.TryLock(); err != nil {
		return fmt.Errorf("lock the data directory: %w", err)
	} else if !held {
		return nil
	}
	ctx, yield := context.WithCancel(ctx)
	defer yield()
	go func() {
		defer yield()
		for ctx.Err() == nil && !m.claimed() {
			time.Sleep(10 * datadir.LockPoll)
		}
	}()
	return m.host(ctx, serving)
}

func (m *Member) claimed() bool {
	return datadir.Held(m.dir.Path, datadir.ClaimLock) || !m.Keeps() && datadir.Held(m.dir.Path, datadir.KeeperLock)
}

// Connect returns a worker's connection to the broker, which follows it from host to host.
func (m *Member) Connect() (*queue.Queue, error) { return queue.Connect(queue.AsWorker, &m.dialer) }

// Close leaves the data directory. A host first syncs the store to disk.
func (m *Member) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Client.Close()
	err := m.leave()
	m.leave = func() error { return net.ErrClosed }
	if m.fail(nil); m.Keeps() {
		_ = m.keeper.Close()
	}
	return errors.Join(err, m.dir.Close())
}
