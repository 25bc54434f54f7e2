package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"sbx/internal/input"
)

// longestSocketDir leaves room for a name within the shortest limit on a
// socket's path, which is 103 bytes.
const longestSocketDir = 95

// socketDir is a folder of unix sockets.
type socketDir struct {
	path string
	open *os.File // set if path goes through a descriptor
}

func openSocketDir(path string) (*socketDir, error) {
	if len(path) <= longestSocketDir {
		return &socketDir{path: path}, nil
	}
	if runtime.GOOS != "linux" {
		return nil, input.WithHint(fmt.Errorf("the path %s is too long for a socket", path), "name a shorter one with --data-dir")
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &socketDir{path: fmt.Sprint("/proc/self/fd/", dir.Fd()), open: dir}, nil
}

// listen replaces any socket that a dead host left. The caller holds the lock.
func (d *socketDir) listen(name string) (net.Listener, error) {
	path := filepath.Join(d.path, name)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return new(net.ListenConfig).Listen(context.Background(), "unix", path)
}

func (d *socketDir) dial(ctx context.Context, name string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(d.path, name))
}

func (d *socketDir) close() error {
	if d.open == nil {
		return nil
	}
	return d.open.Close()
}
