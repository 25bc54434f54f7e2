// Package queuetest runs a real broker, with a store on disk, for tests.
package queuetest

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"sbx/jobs/queue"
)

// Broker is a broker that lasts until its test ends.
type Broker struct {
	t      *testing.T
	dir    string
	server atomic.Pointer[server.Server]
}

// Start starts a broker with a provisioned store.
func Start(t *testing.T) *Broker {
	t.Helper()
	b := &Broker{t: t, dir: t.TempDir()}
	b.Resume()
	t.Cleanup(b.Stop)
	if err := b.Connect().Provision(t.Context()); err != nil {
		t.Fatal(err)
	}
	return b
}

// Stop shuts the broker down.
func (b *Broker) Stop() {
	if s := b.server.Swap(nil); s != nil {
		s.Shutdown()
		s.WaitForShutdown()
	}
}

// Resume starts it on the same store.
func (b *Broker) Resume() {
	b.t.Helper()
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true, JetStream: true, StoreDir: b.dir})
	if err != nil {
		b.t.Fatal(err)
	}
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		b.t.Fatal("the broker did not start")
	}
	b.server.Store(s)
}

// InProcessConn implements nats.InProcessConnProvider.
func (b *Broker) InProcessConn() (net.Conn, error) {
	if s := b.server.Load(); s != nil {
		return s.InProcessConn()
	}
	return nil, errors.New("the broker is stopped")
}

// Connect returns a new connection, which follows the broker through restarts.
func (b *Broker) Connect() *queue.Queue {
	b.t.Helper()
	q, err := queue.Connect("", nats.InProcessServer(b))
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(q.Close)
	return q
}
