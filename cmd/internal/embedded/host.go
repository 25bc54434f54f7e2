package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/jobs/queue"
	"sbx/scheduler"
)

// host runs the broker, the scheduler and the API until ctx ends. The caller
// holds the lock.
func (m *Member) host(ctx context.Context, serving func()) (err error) {
	broker, err := startBroker(filepath.Join(m.dir, "store"), m.log)
	if err != nil {
		return err
	}
	defer func() {
		m.broker.Store(nil)
		err = errors.Join(err, broker.stop())
	}()

	q, err := queue.Connect("", nats.InProcessServer(broker))
	if err != nil {
		return err
	}
	defer q.Close()
	// A command that ends just as it takes over must still leave a whole store.
	provisioning, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	if err := q.Provision(provisioning); err != nil {
		return fmt.Errorf("open the store in %s: %w", m.dir, err)
	}

	if err := q.Recover(provisioning, broker.crashed); err != nil {
		return fmt.Errorf("recover the store in %s: %w", m.dir, err)
	}
	broker.crashed = false
	m.broker.Store(broker) // this member's own worker may connect now

	brokerListener, err := m.sockets.listen(brokerSocket)
	if err != nil {
		return err
	}
	defer brokerListener.Close()
	go relay(brokerListener, broker)

	apiListener, err := m.sockets.listen(apiSocket)
	if err != nil {
		return err
	}
	s := scheduler.New(q, m.log)
	server := &http.Server{
		Handler: s.Handler(), ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(m.log.Handler(), slog.LevelError),
	}
	go func() { _ = server.Serve(apiListener) }() // it returns only when closed
	// The listener too, in case Serve has yet to take it over: closing it later
	// would delete the next host's socket.
	defer func() { _, _ = server.Close(), apiListener.Close() }()

	m.log.Debug("hosting the broker and scheduler", "data_dir", m.dir)
	serving()
	return s.Run(ctx)
}

// relay connects other members to the broker, which has no network port.
func relay(listener net.Listener, broker *broker) {
	for {
		outer, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(lockPoll)
			continue
		}
		inner, err := broker.InProcessConn()
		if err != nil {
			_ = outer.Close()
			continue
		}
		pass := func(to, from net.Conn) {
			_, _ = io.Copy(to, from)
			_, _ = to.Close(), from.Close()
		}
		go pass(inner, outer)
		go pass(outer, inner)
	}
}
