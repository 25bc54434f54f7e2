// Package store runs the embedded broker on the files of a data directory.
package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"sbx/cmd/internal/datadir"
	"sbx/internal/queue"
)

// Sync is how long a write may wait before it is synced to disk.
type Sync time.Duration

// SyncAlways syncs each write before it is acknowledged.
const SyncAlways Sync = 0

// handshakeTimeout allows for a client on a busy machine or a slow link.
const handshakeTimeout = 10 * time.Second

// Options say how to run a store.
type Options struct {
	Sync Sync
	// Dialer leads to the store for as long as that is open.
	Dialer *Dialer
	// Port, if set, is where the broker listens once Accept is called.
	Port *Port
	Log  *slog.Logger
}

// Port is the broker's place on the network.
type Port struct {
	Host   string // empty for all addresses
	Number int    // zero for any
	TLS    bool
}

// Store is a running broker whose streams are in order.
type Store struct {
	// Queue is a scheduler's connection to it.
	Queue *queue.Queue

	broker      *broker
	dialer      *Dialer
	relay       net.Listener
	gate        gate
	certificate atomic.Pointer[tls.Certificate]
}

// Open starts the broker, and serves other processes on datadir.HostBroker. The
// caller holds datadir.StoreLock.
func Open(ctx context.Context, dir *datadir.Dir, o Options) (_ *Store, err error) {
	s := &Store{dialer: o.Dialer}
	if s.broker, err = startBroker(dir.Store(), s.brokerOptions(o), o.Log); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if s.Queue, err = queue.Connect(queue.AsScheduler, s.broker); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := s.Queue.Provision(ctx, 1); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir.Path, err)
	}
	if err := s.Queue.Recover(ctx, s.broker.crashed); err != nil {
		return nil, fmt.Errorf("recover the store in %s: %w", dir.Path, err)
	}
	s.broker.crashed = false

	s.dialer.here.Store(s.broker)
	if s.relay, err = dir.Listen(datadir.HostBroker); err != nil {
		return nil, err
	}
	go relay(s.relay, s.broker)
	return s, nil
}

func (s *Store) brokerOptions(o Options) *server.Options {
	options := &server.Options{SyncAlways: o.Sync == SyncAlways, SyncInterval: time.Duration(o.Sync)}
	if o.Port == nil {
		return options
	}
	options.Host, options.Port = o.Port.Host, cmp.Or(o.Port.Number, server.RANDOM_PORT)
	options.CustomClientAuthentication = &s.gate
	options.AuthTimeout, options.TLSTimeout = handshakeTimeout.Seconds(), handshakeTimeout.Seconds()
	if o.Port.TLS { // the certificate's authority is in the store, which is not open yet
		options.TLSConfig = &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
		}
	}
	return options
}

// Accept opens the broker's port to holders of a token, and returns its number.
func (s *Store) Accept(ctx context.Context, certificate *tls.Certificate) (port int, _ error) {
	s.certificate.Store(certificate)
	if err := s.ReloadGrants(ctx); err != nil {
		return 0, err
	}
	s.broker.AcceptLoop(make(chan struct{})) // which returns once it listens
	if fatal := s.broker.logger.fatal.Load(); fatal != nil {
		return 0, errors.New(*fatal)
	}
	return s.broker.Addr().(*net.TCPAddr).Port, nil
}

// Failure returns why the broker has stopped storing, as it does for good after
// a write has failed, or nil. The store must then be closed and opened again.
func (s *Store) Failure() error {
	for _, e := range s.broker.Healthz(&server.HealthzOptions{Details: true}).Errors {
		if e.Type != server.HealthzErrorConn { // which says only that the check itself was held up for a millisecond
			return errors.New(e.Error)
		}
	}
	return nil
}

// Close stops the broker and syncs its files.
func (s *Store) Close() error {
	s.broker.crashed = s.broker.crashed || s.Failure() != nil
	s.dialer.here.Store(nil)
	if s.relay != nil {
		_ = s.relay.Close()
	}
	if s.Queue != nil {
		s.Queue.Close()
	}
	return s.broker.stop()
}
