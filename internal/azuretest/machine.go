package azuretest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"sbx/capability"
	"sbx/internal/tiers"
)

// The service's own bounds are not published. These make a client that counts on more fail.
const (
	mostOutput  = 64 << 10
	largestFile = 8 << 20
)

// A machine is a sandbox of the service. Its server's mutex guards State, looks and log.
type machine struct {
	Sandbox
	server        *Server
	quirks        Quirks
	number, looks int
	log           map[string][]decision

	box     tiers.Sandbox
	network []io.Closer
	use     sync.RWMutex // of box, which may not be closed under a start
	closed  bool
}

func (m *machine) boot(cores float64, memory int) (err error) {
	c := capability.Default()
	c.User, c.Filesystem.Mode = cmp.Or(m.quirks.User, "root"), capability.ReadWrite
	c.Egress = []capability.EgressRule{{Domain: "*"}} // for a resolver; the network is still only a loopback
	c.Limits.MaxCPUs, c.Limits.MaxMemoryMB = cores, int64(memory)
	c.Limits.MaxCPUSeconds, c.Limits.MaxPIDs, c.Limits.MaxDiskMB = 3600, 2048, 20_000
	if m.box, err = m.server.tier.Create(context.Background(), tiers.Spec{Capability: c}); err != nil {
		return err
	}
	if err := m.serveNetwork(); err != nil {
		return errors.Join(err, m.close())
	}
	return nil
}

func (m *machine) close() error {
	m.use.Lock()
	defer m.use.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	for _, part := range m.network {
		_ = part.Close()
	}
	return m.box.Close()
}

type outcome struct {
	code           int
	stdout, stderr bytes.Buffer
}

// sh runs a script as the service's agent would. It goes on if the client hangs up.
func (m *machine) sh(r *http.Request, stdin io.Reader, script string, args ...string) (*outcome, error) {
	var o outcome
	process, err := m.start(tiers.Command{
		Args:  append([]string{"sh", "-c", script, "sh"}, args...),
		Env:   []string{"PATH=" + m.server.path, "HOME=/root", "SSL_CERT_DIR=/etc/ssl/certs", Identity + "=secret"},
		Stdin: stdin, Stdout: &o.stdout, Stderr: &o.stderr,
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-process.Exited():
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	exit, err := process.Wait()
	o.code = exit.Code
	return &o, err
}

func (m *machine) start(command tiers.Command) (tiers.Process, error) {
	m.use.RLock()
	defer m.use.RUnlock()
	if m.closed {
		return nil, errors.New("the sandbox is being deleted")
	}
	return m.box.Start(context.Background(), command)
}

func (m *machine) exec(r *http.Request) reply {
	var asked struct {
		Command          string `json:"command"`
		WorkingDirectory string `json:"workingDirectory"`
	}
	if err := decode(r, &asked); err != nil || asked.Command == "" {
		return failure(http.StatusBadRequest, "InvalidRequest", cmp.Or(err, errors.New("there is no command")))
	}
	o, err := m.sh(r, nil, `cd "$1" && exec sh -c "$2"`, cmp.Or(asked.WorkingDirectory, "/"), asked.Command)
	if err != nil {
		return failure(http.StatusInternalServerError, "InternalError", err)
	}
	text := func(b *bytes.Buffer) string { return strings.ToValidUTF8(string(b.Next(mostOutput)), "?") }
	return reply{http.StatusOK, map[string]any{"exitCode": o.code, "stdout": text(&o.stdout), "stderr": text(&o.stderr)}}
}

func (m *machine) writeFile(r *http.Request) reply {
	content, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, largestFile))
	if err != nil {
		return failure(http.StatusRequestEntityTooLarge, "FileTooLarge", err)
	}
	if r.Header.Get("Content-Type") != "application/octet-stream" {
		return failure(http.StatusUnsupportedMediaType, "InvalidRequest", r.Header.Get("Content-Type"))
	}
	query := r.URL.Query()
	o, err := m.sh(r, bytes.NewReader(content), `[ "$2" != true ] || mkdir -p "${1%/*}/"; exec cat > "$1"`, query.Get("path"), query.Get("createDirs"))
	switch {
	case err != nil:
		return failure(http.StatusInternalServerError, "InternalError", err)
	case o.code != 0:
		return failure(http.StatusBadRequest, "FileNotWritten", o.stderr.String())
	}
	return reply{http.StatusCreated, map[string]any{"success": true, "bytesWritten": len(content)}}
}

func (m *machine) readFile(r *http.Request) reply {
	o, err := m.sh(r, nil, `exec cat < "$1"`, r.URL.Query().Get("path"))
	switch {
	case err != nil:
		return failure(http.StatusInternalServerError, "InternalError", err)
	case o.code != 0:
		return failure(http.StatusNotFound, "FileNotFound", o.stderr.String())
	}
	return reply{http.StatusOK, o.stdout.Bytes()}
}
