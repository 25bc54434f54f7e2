package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"sbx/internal/worker/internal/httpconn"
)

const (
	// longestLine is the longest first line that is waited for.
	longestLine = 16 << 10
	// lineWait is how long what could be the start of an HTTP request waits for its end.
	lineWait = 200 * time.Millisecond
)

// The first byte of a TLS record.
const tlsAlert, tlsHandshake = 0x15, 0x16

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

// NetConn returns the connection that it wraps.
func (c *client) NetConn() net.Conn { return c.Conn }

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
		case (seen[0] == tlsAlert || seen[0] == tlsHandshake) && len(seen) == 1 && c.await(2, 0) == nil:
		case (seen[0] == tlsAlert || seen[0] == tlsHandshake) && len(seen) > 1 && seen[1] < 0x10: // servers take any low version
			return isTLS
		case whole && isRequestLine(line, line):
			return isHTTP
		case whole || len(line) > 0 && (line[0] < 'A' || line[0] > 'Z') || c.await(len(seen)+1, lineWait) != nil:
			return opaque
		}
	}
}

// isRequestLine goes by the start and the end of a line. It is as lenient as web
// servers are, some of which take HTTP/0.9 and other protocols' lines for HTTP's.
func isRequestLine(start, end []byte) bool {
	version := bytes.ToUpper(bytes.TrimRight(bytes.TrimSpace(end), "0123456789."))
	method, target, _ := strings.Cut(string(start), " ")
	return slices.ContainsFunc([]string{"HTTP/", "RTSP/", "ICE/"}, func(name string) bool { return bytes.HasSuffix(version, []byte(name)) }) ||
		slices.Contains(strings.Fields("GET HEAD POST PUT DELETE PATCH OPTIONS"), method) && strings.HasPrefix(strings.TrimLeft(target, " "), "/")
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
	// head and tail are of the first line. The second lacks spaces, digits and dots.
	head, tail []byte
	past       bool
}

func (g *lineGuard) Read(p []byte) (int, error) {
	n, err := g.from.Read(p)
	for i := 0; i < n && !g.past; i++ {
		b := p[i]
		if len(g.head) < 64 && b >= ' ' {
			g.head = append(g.head, b)
		}
		switch {
		case b == '\n' && isRequestLine(g.head, g.tail):
			return 0, errLateHTTP
		case b == '\n':
			g.past = len(g.tail) > 0
		case b > ' ' && b != '.' && (b < '0' || b > '9'):
			g.tail = append(g.tail[max(len(g.tail)-len("HTTP/"), 0):], b)
		}
	}
	return n, err
}
