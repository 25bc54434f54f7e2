package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"

	"sbx/internal/api"
	"sbx/internal/input"
)

// Open returns a client for the server that SBX_TOKEN and SBX_SERVER name, or else is OpenLocal.
func Open(ctx context.Context) (*Client, error) {
	if server, token := os.Getenv("SBX_SERVER"), os.Getenv("SBX_TOKEN"); server+token != "" {
		return Connect(server, token)
	}
	return OpenLocal(ctx, LocalOptions{})
}

// LocalOptions say how sbx is run on this machine.
type LocalOptions struct {
	// Program is its path. The default is SBX_BIN, or else sbx on PATH.
	Program string
	// Flags are --data-dir and the operator's, such as --tools FILE and --allow-path DIR.
	Flags []string
}

// OpenLocal returns a client for the server that owns the data directory. If there
// is none, the installed sbx starts a worker in the background, with this process's
// keys and PATH. That ends once it is idle and its clients are closed.
func OpenLocal(ctx context.Context, o LocalOptions) (*Client, error) {
	var words bytes.Buffer
	cmd := exec.CommandContext(ctx, cmp.Or(o.Program, os.Getenv("SBX_BIN"), "sbx"), append([]string{"local"}, o.Flags...)...)
	cmd.Stderr = &words
	text, err := cmd.Output()
	if errors.As(err, new(*exec.ExitError)) && words.Len() > 0 {
		message, hint, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(words.String()), "error: "), "\nhint: ")
		return nil, &input.Error{Msg: "start sbx: " + message, Hint: hint}
	} else if err != nil {
		return nil, input.WithHint(fmt.Errorf("start sbx, which must be on PATH or in SBX_BIN: %w", err), "or set SBX_TOKEN to use a server")
	}
	var found api.Local
	if err := json.Unmarshal(text, &found); err != nil {
		return nil, fmt.Errorf("read what sbx local printed: %w", err)
	}
	c := New(func(ctx context.Context) (net.Conn, error) { return dialSocket(ctx, found.Socket) })
	if c.home = found.Home; found.Lock != "" {
		lock := flock.New(found.Lock)
		c.release, err = func() { _ = lock.Close() }, lock.RLock()
	}
	return c, err
}

// dialSocket also reaches one whose path is too long for an address.
func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	if runtime.GOOS == "linux" {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// Home returns what the workers that this client uses have in jobs.Worker.Home.
func (c *Client) Home() string { return c.home }
