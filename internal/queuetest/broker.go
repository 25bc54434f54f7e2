// Package queuetest runs a real broker, with a store on disk, for tests.
package queuetest

import (
	"errors"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/queue"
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
	if err := b.Connect().Provision(t.Context(), 1); err != nil {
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
	q, err := queue.Connect(queue.AsScheduler, b)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(q.Close)
	return q
}

// Subjects lists, in order, every subject that has a stored message and every consumer of work.
func (b *Broker) Subjects() (subjects []string) {
	b.t.Helper()
	nc, err := nats.Connect("", nats.InProcessServer(b))
	if err != nil {
		b.t.Fatal(err)
	}
	defer nc.Close()
	js, _ := jetstream.New(nc) // only an option can fail it
	for name := range js.StreamNames(b.t.Context()).Name() {
		stream, err := js.Stream(b.t.Context(), name)
		if err != nil {
			b.t.Fatal(err)
		}
		info, err := stream.Info(b.t.Context(), jetstream.WithSubjectFilter(">"))
		if err != nil {
			b.t.Fatal(err)
		}
		subjects = slices.AppendSeq(subjects, maps.Keys(info.State.Subjects))
		if info.Config.Retention == jetstream.WorkQueuePolicy {
			for consumer := range stream.ConsumerNames(b.t.Context()).Name() {
				subjects = append(subjects, consumer)
			}
		}
	}
	slices.Sort(subjects)
	return subjects
}
