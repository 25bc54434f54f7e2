// Package datadir is how the processes that use one data directory find each
// other: its locks and its private sockets.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"sbx/internal/input"
)

// Socket names a socket in the data directory.
type Socket string

// The sockets. Each is served by the holder of a lock.
const (
	HostAPI    Socket = "api"    // StoreLock
	HostBroker Socket = "nats"   // StoreLock
	ServerAPI  Socket = "server" // ServerLock
)

// Lock names a lock in the data directory.
type Lock string

// The locks.
const (
	// StoreLock is held by whoever runs the broker.
	StoreLock Lock = "lock"
	// ServerLock is held by an sbx serve or sbx scheduler. Commands are then its clients.
	ServerLock Lock = "server.lock"
	// ClaimLock is held by an sbx serve, and tells commands to leave StoreLock to it.
	ClaimLock Lock = "claim.lock"
	// KeeperLock is held by a worker in the background, and tells them the same.
	KeeperLock Lock = "keeper.lock"
)

const (
	// LockPoll is how often a lock is tried.
	LockPoll = 20 * time.Millisecond
	// longestSocketDir leaves room for a name within the shortest limit on a
	// socket's path, which is 103 bytes.
	longestSocketDir = 95
)

// Dir is an open data directory.
type Dir struct {
	Path    string
	sockets string
	open    *os.File // set if sockets goes through a descriptor
}

// Open opens a data directory, and creates it if need be.
func Open(path string) (*Dir, error) {
	// The sockets have no other guard, so they get a folder of their own in case
	// the data directory was made with looser permissions.
	d := &Dir{Path: path, sockets: SocketPath(path, "")}
	if err := os.MkdirAll(d.sockets, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(d.sockets, 0o700); err != nil { // a restored copy may have lost that
		return nil, err
	}
	if len(d.sockets) <= longestSocketDir {
		return d, nil
	}
	if runtime.GOOS != "linux" {
		return nil, input.WithHint(fmt.Errorf("the path %s is too long for a socket", d.sockets), "name a shorter one with --data-dir")
	}
	var err error
	if d.open, err = os.Open(d.sockets); err != nil {
		return nil, err
	}
	d.sockets = fmt.Sprint("/proc/self/fd/", d.open.Fd())
	return d, nil
}

// Close lets go of the directory, but not of its locks.
func (d *Dir) Close() error {
	if d.open == nil {
		return nil
	}
	return d.open.Close()
}

// SocketPath returns where a socket of the data directory at path is.
func SocketPath(path string, name Socket) string { return filepath.Join(path, "sockets", string(name)) }

// Store returns the folder of the broker's files.
func (d *Dir) Store() string { return filepath.Join(d.Path, "store") }

// Listen replaces any socket that a dead process left. The caller holds its lock.
func (d *Dir) Listen(name Socket) (net.Listener, error) {
	path := filepath.Join(d.sockets, string(name))
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return new(net.ListenConfig).Listen(context.Background(), "unix", path)
}

// Dialer returns the function that connects to a socket.
func (d *Dir) Dialer(name Socket) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(d.sockets, string(name)))
	}
}

// Lock returns a lock that is not held yet.
func (d *Dir) Lock(name Lock) *flock.Flock { return flock.New(filepath.Join(d.Path, string(name))) }

// Held reports whether another process holds a lock of the data directory at
// path. It makes no file, but takes the lock for a moment if that is free.
func Held(path string, name Lock) bool {
	lock := flock.New(filepath.Join(path, string(name)), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Take takes a lock, and reports false if another process keeps it. One try would
// not tell, since Held takes a free lock for a moment.
func Take(ctx context.Context, lock *flock.Flock, patience time.Duration) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	taken, err := lock.TryLockContext(ctx, LockPoll/4)
	if errors.Is(err, context.DeadlineExceeded) {
		return false, nil
	}
	return taken, err
}
