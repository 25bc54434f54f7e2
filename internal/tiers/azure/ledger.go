package azure

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"sbx/internal/tiers/azure/internal/service"
)

// The labels of each sandbox. They name the data directory, the process and the call that made it.
const (
	installationLabel = "sbx-installation"
	workerLabel       = "sbx-worker"
	claimLabel        = "sbx-claim"
)

const (
	sweepInterval = 5 * time.Minute
	// longestTidying bounds a delete or a sweep.
	longestTidying = time.Minute
)

// A ledger knows which remote sandboxes are wanted, and deletes the others. Each worker
// holds a lock on a file of its name. A sandbox is an orphan only if that file is here and
// free, so a copy of the data directory on another machine takes nothing of later workers.
type ledger struct {
	client               *service.Client
	log                  *slog.Logger
	dir                  string
	installation, worker string
	lock                 *flock.Flock
	stop                 func() // ends the sweeps in the background

	mu sync.Mutex
	// wanted maps each open claim to its sandbox, which is empty until it is known.
	wanted map[string]string
	// used says that the service has made it a sandbox, and doubt that a failed call may have left one.
	used, doubt bool
}

func newName() string { return strings.ToLower(rand.Text()) }

func openLedger(ctx context.Context, dataDir string, group service.Group, client *service.Client, log *slog.Logger) (*ledger, error) {
	sum := sha256.Sum256([]byte(strings.ToLower(group.URL().String())))
	l := &ledger{client: client, log: log, dir: filepath.Join(dataDir, "azure", fmt.Sprintf("%x", sum[:8])), worker: newName(), wanted: map[string]string{}}
	l.lock = l.lockOf(l.worker)
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, err
	}
	if err := l.alone(l.enrol); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var sweeps sync.WaitGroup
	sweeps.Go(func() { l.keepSweeping(ctx) })
	l.stop = func() { cancel(); sweeps.Wait() }
	return l, nil
}

func (l *ledger) lockOf(worker string) *flock.Flock {
	return flock.New(filepath.Join(l.dir, worker+".lock"))
}

// alone keeps other processes from finding a worker's file before that is locked.
func (l *ledger) alone(do func() error) error {
	guard := flock.New(filepath.Join(l.dir, "guard"))
	if err := guard.Lock(); err != nil {
		return err
	}
	defer guard.Close()
	return do()
}

func (l *ledger) enrol() error {
	file := filepath.Join(l.dir, "installation")
	name, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(name) == 0 {
		name = []byte(newName())
		err = os.WriteFile(file, name, 0o600)
	}
	if err != nil {
		return err
	}
	l.installation = string(name)
	return l.lock.Lock()
}

func (l *ledger) keepSweeping(ctx context.Context) {
	for {
		if err := l.sweep(ctx); err != nil && ctx.Err() == nil {
			l.log.WarnContext(ctx, "cannot sweep up orphaned sandboxes on Azure", "error", err)
		}
		select {
		case <-time.After(sweepInterval):
		case <-ctx.Done():
			return
		}
	}
}

// sweep deletes the sandboxes of workers that are dead, and those of this one that are not wanted.
func (l *ledger) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestTidying)
	defer cancel()
	dead, err := l.deadWorkers()
	if err != nil {
		return err
	}
	all, err := l.client.List(ctx, installationLabel, l.installation)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, s := range all {
		worker := s.Labels[workerLabel]
		seen[worker] = true
		if _, orphan := dead[worker]; orphan || worker == l.worker && !l.wants(s) {
			l.log.InfoContext(ctx, "deleting an orphaned sandbox on Azure", "id", s.ID)
			err = errors.Join(err, l.client.Delete(ctx, s.ID))
		}
	}
	for worker, since := range dead {
		if !seen[worker] && time.Since(since) > bootTimeout { // after which no create of its own can still show up
			_ = os.Remove(l.lockOf(worker).Path()) // or the next sweep does
		}
	}
	return err
}

// deadWorkers returns when each was first found dead.
func (l *ledger) deadWorkers() (map[string]time.Time, error) {
	dead := map[string]time.Time{}
	return dead, l.alone(func() error {
		entries, err := os.ReadDir(l.dir)
		for _, entry := range entries {
			worker, isLock := strings.CutSuffix(entry.Name(), ".lock")
			if !isLock || worker == l.worker {
				continue
			}
			lock := l.lockOf(worker)
			if free, _ := lock.TryLock(); free {
				_ = lock.Close()
				dead[worker] = markDead(lock.Path())
			}
		}
		return err
	})
}

// markDead writes to a worker's file once, and returns when that was.
func markDead(file string) time.Time {
	if info, err := os.Stat(file); err == nil && info.Size() > 0 {
		return info.ModTime()
	}
	_ = os.WriteFile(file, []byte("dead\n"), 0o600) // or it stays for longer
	return time.Now()
}

func (l *ledger) wants(s service.Sandbox) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, open := l.wanted[s.Labels[claimLabel]]
	return open && (id == "" || id == s.ID)
}

func (l *ledger) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// close sweeps once more. If anything may be left, the worker's file stays for the next one to go by.
func (l *ledger) close() error {
	l.stop()
	var err error
	if l.used || l.doubt {
		err = l.sweep(context.Background())
	}
	if _ = l.lock.Close(); !l.doubt && len(l.wanted) == 0 {
		_ = os.Remove(l.lock.Path()) // or a sweep does
	} else if err != nil {
		return fmt.Errorf("sandboxes may be left on Azure, until the next worker deletes them: %w", err)
	}
	return nil
}
