package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"sbx/worker/internal/httpconn"
)

const (
	// longestLine is the longest first line that is waited for.
	longestLine = 16 << 10
	// lineWait is how long what could be the start of an HTTP request waits for its end.
	lineWait = 200 * time.Millisecond
)

type protocol int

const (
	opaque protocol = iota
	isTLS
	isHTTP
)

// A client is a job's connection, whose first bytes can be looked at and then read again.
type client struct {
	net.Conn
	ahead *bufio.Reader
	from  io.Reader
}

func newClient(conn net.Conn, from io.Reader) *client {
	ahead := bufio.NewReaderSize(from, longestLine)
	return &client{conn, ahead, ahead}
}

func (c *client) Read(p []byte) (int, error) { return c.from.Read(p) }

func (c *client) CloseWrite() error { return httpconn.CloseWrite(c.Conn) }

// await waits for the first n bytes, for ever if wait is zero.
func (c *client) await(n int, wait time.Duration) error {
	if wait > 0 {
		_ = c.SetReadDeadline(time.Now().Add(wait)) // a closed connection fails the read
		defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	}
	_, err := c.ahead.Peek(n)
	return err
}

func silent(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

// sniff tells the protocol, once the client has sent something.
func (c *client) sniff() protocol {
	for {
		seen, _ := c.ahead.Peek(c.ahead.Buffered())
		line, _, whole := bytes.Cut(bytes.TrimLeft(seen, "\r\n"), []byte("\n"))
		switch {
		case len(seen) == 0:
			return opaque
		case seen[0] == 0x16 && len(seen) == 1 && c.await(2, 0) == nil:
		case seen[0] == 0x16 && len(seen) > 1 && seen[1] == 3:
			return isTLS
		case whole && endsAsRequestLine(line):
			return isHTTP
		case whole || len(line) > 0 && (line[0] < 'A' || line[0] > 'Z') || c.await(len(seen)+1, lineWait) != nil:
			return opaque
		}
	}
}

// endsAsRequestLine is as lenient as any server.
func endsAsRequestLine(line []byte) bool {
	line = bytes.TrimRight(bytes.TrimSpace(line), "0123456789.")
	return bytes.HasSuffix(bytes.ToUpper(line), []byte("HTTP/"))
}

// serverName returns the name in a TLS client's hello, which may be empty.
func (c *client) serverName() (name string, ok bool) {
	var seen bytes.Buffer
	stop := errors.New("that is enough")
	_ = tls.Server(mute{c.Conn, io.TeeReader(c.ahead, &seen)}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, ok = hello.ServerName, true
		return nil, stop
	}}).Handshake()
	c.from = io.MultiReader(&seen, c.ahead)
	return name, ok
}

// A mute connection is only read.
type mute struct {
	net.Conn
	from io.Reader
}

func (m mute) Read(p []byte) (int, error) { return m.from.Read(p) }

func (mute) Write(p []byte) (int, error) { return len(p), nil }

var errLateHTTP = errors.New("it began as another protocol, and turned out to be HTTP")

// A lineGuard passes bytes on as they come, but not the end of a first line that
// makes them an HTTP request, whose Host nobody would check.
type lineGuard struct {
	from io.Reader
	tail []byte // of the first line, less spaces, digits and dots
	past bool
}

func (g *lineGuard) Read(p []byte) (int, error) {
	n, err := g.from.Read(p)
	for i := 0; i < n && !g.past; i++ {
		switch b := p[i]; {
		case b == '\n' && endsAsRequestLine(g.tail):
			return 0, errLateHTTP
		case b == '\n':
			g.past = len(g.tail) > 0
		case b > ' ' && b != '.' && (b < '0' || b > '9'):
			g.tail = append(g.tail[max(len(g.tail)-len("HTTP/"), 0):], b)
		}
	}
	return n, err
}
