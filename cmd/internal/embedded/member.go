// Package embedded lets commands share one broker and scheduler without a
// server. Each command that uses a data directory becomes a Member. Whichever
// holds the directory's lock is the host, and serves the others over two unix
// sockets; when it ends, another takes the lock and their connections resume.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"sbx/client"
	"sbx/jobs/queue"
)

const (
	lockPoll = 20 * time.Millisecond

	apiSocket    = "api"
	brokerSocket = "nats"
)

// Member is one command's use of a data directory.
type Member struct {
	// Client calls the scheduler, wherever it runs.
	Client *client.Client

	dir     string
	log     *slog.Logger
	sockets *socketDir
	broker  atomic.Pointer[broker] // set while this member is the host
	fail    context.CancelCauseFunc

	mu    sync.Mutex
	leave func() error // ends the standing by or hosting, and says if that had failed
}

// Join opens a data directory, and creates it if need be. The context that it
// returns also ends, with the cause, if this member fails as the host.
func Join(ctx context.Context, dir string, log *slog.Logger) (*Member, context.Context, error) {
	// The sockets have no other guard, so they get a folder of their own in case
	// the data directory was made with looser permissions.
	private := filepath.Join(dir, "sockets")
	if err := os.MkdirAll(private, 0o700); err != nil {
		return nil, nil, err
	}
	sockets, err := openSocketDir(private)
	if err != nil {
		return nil, nil, err
	}
	m := &Member{dir: dir, log: log, sockets: sockets}
	m.Client = client.New(func(ctx context.Context) (net.Conn, error) { return sockets.dial(ctx, apiSocket) })

	ctx, m.fail = context.WithCancelCause(ctx)
	if err := m.enter(); err != nil {
		return nil, nil, errors.Join(err, sockets.close())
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

// standBy waits for the lock and then hosts, until ctx ends. It calls settled
// once it is serving or has found that another member holds the lock.
func (m *Member) standBy(ctx context.Context, settled func()) error {
	lock := flock.New(filepath.Join(m.dir, "lock"))
	defer lock.Close()
	for {
		if held, err := lock.TryLock(); err != nil {
			return fmt.Errorf("lock the data directory: %w", err)
		} else if held {
			return m.host(ctx, settled)
		}
		settled()
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return nil
		}
	}
}

// Connect returns a connection to the broker that follows it from host to host.
func (m *Member) Connect() (*queue.Queue, error) {
	return queue.Connect("", nats.InProcessServer(dialer{m}))
}

type dialer struct{ *Member }

func (d dialer) InProcessConn() (net.Conn, error) {
	if b := d.broker.Load(); b != nil {
		return b.InProcessConn()
	}
	return d.sockets.dial(context.Background(), brokerSocket)
}

// Close leaves the data directory. A host first syncs the store to disk.
func (m *Member) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Client.Close()
	err := m.leave()
	m.leave = func() error { return net.ErrClosed }
	m.fail(nil)
	return errors.Join(err, m.sockets.close())
}
