// Package background starts a worker that outlives the command which needs it, and
// tells that worker when nobody does any more. Each has a name, and three locks
// under that in the data directory's folder "local".
package background

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"sbx/cmd/internal/datadir"
	"sbx/internal/input"
)

// The files of a worker.
const (
	aliveLock = ".alive" // held while it runs
	readyLock = ".ready" // held once it has opened its tiers and joined the store
	usersLock = ".users" // shared by those who need it; its time is that of the last
	logFile   = ".log"
)

// A Worker is one in the background, running or not.
type Worker struct {
	DataDir, Name string
}

func (w Worker) path(file string) string { return filepath.Join(w.DataDir, "local", w.Name+file) }

// UsersLock returns the file on which a shared lock keeps the worker.
func (w Worker) UsersLock() string { return w.path(usersLock) }

func (w Worker) held(lock string) bool {
	return datadir.Held(filepath.Dir(w.path(lock)), datadir.Lock(w.Name+lock))
}

// Use returns once the worker is ready, and keeps it until release is called and for a
// while after. If none is running, it starts this program with the arguments.
func (w Worker) Use(ctx context.Context, args []string) (release func(), err error) {
	if err := os.MkdirAll(filepath.Dir(w.path(usersLock)), 0o700); err != nil {
		return nil, err
	}
	users := flock.New(w.path(usersLock))
	release = func() { _, _ = w.touch(), users.Close() }
	// One that is ending holds this lock, until it is gone.
	if _, err = users.TryRLockContext(ctx, datadir.LockPoll); err == nil {
		err = w.await(ctx, args)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (w Worker) touch() error { return os.Chtimes(w.path(usersLock), time.Now(), time.Now()) }

func (w Worker) await(ctx context.Context, args []string) error {
	var ended chan error // of the one that this process started
	for !w.held(readyLock) {
		if ended == nil && !w.held(aliveLock) {
			cmd, err := w.start(args)
			if err != nil {
				return err
			}
			ended = make(chan error, 1)
			go func() { ended <- cmd.Wait() }()
		}
		select {
		case err := <-ended:
			if ended = nil; err != nil { // else another was quicker
				return w.failure(err)
			}
		case <-time.After(datadir.LockPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (w Worker) start(args []string) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(w.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, detached()
	return cmd, cmd.Start()
}

// failure returns the last error that the worker reported.
func (w Worker) failure(exit error) error {
	text, _ := os.ReadFile(w.path(logFile))
	i := strings.LastIndex("\n"+string(text), "\nerror: ")
	if i < 0 {
		return fmt.Errorf("the worker in the background ended: %w; see %s", exit, w.path(logFile))
	}
	message, hint, _ := strings.Cut(strings.TrimSpace(string(text[i+len("error: "):])), "\nhint: ")
	return &input.Error{Msg: message, Hint: hint}
}

// Life is the worker's own side.
type Life struct {
	worker              Worker
	alive, ready, users *flock.Flock
}

// Begin claims the name, or returns nil if another process has it. End the life.
func (w Worker) Begin(ctx context.Context) (*Life, error) {
	l := &Life{w, flock.New(w.path(aliveLock)), flock.New(w.path(readyLock)), flock.New(w.path(usersLock))}
	if taken, err := datadir.Take(ctx, l.alive, time.Second); !taken {
		return nil, err
	}
	return l, nil
}

// Ready lets those go on who wait for the worker.
func (l *Life) Ready() error { return l.ready.Lock() }

// Unneeded reports whether nobody has needed the worker for so long. From then on,
// anyone who does waits for End, and starts another.
func (l *Life) Unneeded(d time.Duration) bool {
	if free, _ := l.users.TryLock(); !free {
		_ = l.worker.touch() // a program may let go without
		return false
	}
	if info, err := os.Stat(l.users.Path()); err == nil && time.Since(info.ModTime()).Abs() < d {
		_ = l.users.Unlock()
		return false
	}
	return true
}

// Removed reports whether the data directory was deleted, so that nobody can reach the worker.
func (l *Life) Removed() bool {
	_, err := os.Stat(l.alive.Path())
	return errors.Is(err, os.ErrNotExist)
}

// End lets go of all.
func (l *Life) End() { _, _, _ = l.ready.Close(), l.alive.Close(), l.users.Close() }
