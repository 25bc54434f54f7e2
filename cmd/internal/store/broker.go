package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"
)

const (
	// inUse is a file that exists from a broker's start until all is on disk.
	inUse = "in-use"
	// startTimeout allows for a large store that was not shut down cleanly.
	startTimeout = 5 * time.Minute
	// noLimit replaces the broker's own, which is a share of the space that is free
	// as it starts and so would stop results on a disk that is nearly full.
	noLimit = 1 << 60
)

type broker struct {
	*server.Server
	dir          string
	started      time.Time
	logger       *brokerLog
	syncInterval time.Duration
	// crashed says that the last broker on this store did not stop cleanly.
	crashed bool
}

func startBroker(dir string, options *server.Options, log *slog.Logger) (*broker, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := checkOwner(dir); err != nil {
		return nil, err
	}
	_, err := os.Stat(filepath.Join(dir, inUse))
	crashed := err == nil
	if err := os.WriteFile(filepath.Join(dir, inUse), nil, 0o600); err != nil {
		return nil, err
	}
	options.ServerName, options.DontListen, options.NoSigs = "sbx", true, true
	options.JetStream, options.StoreDir, options.JetStreamMaxStore, options.DisableJetStreamBanner = true, dir, noLimit, true
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	b := &broker{Server: s, dir: dir, started: time.Now(), syncInterval: options.SyncInterval, crashed: crashed}
	b.logger = &brokerLog{log: log.With("from", "broker")}
	s.SetLogger(b.logger, false, false)
	s.Start()
	if fatal := b.logger.fatal.Load(); fatal != nil {
		return nil, errors.Join(fmt.Errorf("start the broker: %s", *fatal), b.stop())
	}
	if !s.ReadyForConnections(startTimeout) {
		return nil, errors.Join(errors.New("the broker did not start"), b.stop())
	}
	return b, nil
}

// stop shuts the broker down and syncs what it wrote, which it does not do itself.
func (b *broker) stop() error {
	b.Shutdown()
	b.WaitForShutdown()
	since := b.started.Add(-2*time.Second - b.syncInterval) // coarse file times, and what a killed host left unsynced
	var changed []string
	err := filepath.WalkDir(b.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil && info.ModTime().After(since) {
				changed = append(changed, path)
			}
		}
		return ignoreMissing(err) // the broker deletes in the background
	})
	// Together, so that the file system can serve them with one commit.
	var group errgroup.Group
	group.SetLimit(32)
	for _, path := range changed {
		group.Go(func() error { return ignoreMissing(syncFile(path)) })
	}
	if err := errors.Join(err, group.Wait()); err != nil {
		return fmt.Errorf("sync the store: %w", err)
	}
	if b.crashed { // and nobody has recovered from that yet
		return nil
	}
	return os.Remove(filepath.Join(b.dir, inUse))
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func syncFile(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// brokerLog passes the broker's messages on. Its warnings are about recoveries
// and slow calls that need nothing from the user, so they count as information.
type brokerLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
}

func (l *brokerLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *brokerLog) Warnf(format string, v ...any)   { l.log.Info(fmt.Sprintf(format, v...)) }
func (l *brokerLog) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
func (l *brokerLog) Fatalf(format string, v ...any)  { l.fatal.Store(new(fmt.Sprintf(format, v...))) }
func (l *brokerLog) Debugf(string, ...any)           {}
func (l *brokerLog) Tracef(string, ...any)           {}
