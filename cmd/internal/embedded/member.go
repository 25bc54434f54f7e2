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
	"sbx/internal/input"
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
	leave   context.CancelFunc
	done    chan struct{}
	err     error
}

// Join opens a data directory, and creates it if need be. The context that it
// returns also ends, with the cause, if this member fails as the host.
func Join(ctx context.Context, dir string, log *slog.Logger) (*Member, context.Context, error) {
	// The sockets have no other guard, so they get a folder of their own in case
	// the data directory was made with looser permissions.
	private := filepath.Join(dir, "sockets")
	if err := os.MkdirAll(private, 0o700); err != nil {
		return nil, nil, input.WithHint(fmt.Errorf("cannot use the data directory: %w", err),
			"name one that you can write with --data-dir or SBX_DATA_DIR")
	}
	sockets, err := openSocketDir(private)
	if err != nil {
		return nil, nil, err
	}
	m := &Member{dir: dir, log: log, sockets: sockets, done: make(chan struct{})}
	m.Client = client.New(func(ctx context.Context) (net.Conn, error) { return sockets.dial(ctx, apiSocket) })

	// Hosting outlasts ctx, so that an interrupted command can hand its jobs back.
	hosting, leave := context.WithCancel(context.WithoutCancel(ctx))
	ctx, fail := context.WithCancelCause(ctx)
	m.leave = leave
	settled := make(chan struct{})
	go func() {
		defer close(m.done)
		m.err = m.standBy(hosting, sync.OnceFunc(func() { close(settled) }))
		fail(m.err)
	}()
	select {
	case <-settled:
		return m, ctx, nil
	case <-m.done:
		return nil, nil, errors.Join(m.err, sockets.close())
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
	m.Client.Close()
	m.leave()
	<-m.done
	return errors.Join(m.err, m.sockets.close())
}
