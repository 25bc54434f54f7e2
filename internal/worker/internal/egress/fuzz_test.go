package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"sbx/capability"
	"sbx/internal/worker/internal/audit"
)

// A taped connection keeps what is written, and has nothing to read.
type taped struct {
	net.Conn
	bytes.Buffer
}

func (*taped) Read([]byte) (int, error)        { return 0, io.EOF }
func (c *taped) Write(p []byte) (int, error)   { return c.Buffer.Write(p) }
func (*taped) SetReadDeadline(time.Time) error { return nil }

func hello(name string) []byte {
	conn := &taped{}
	_ = tls.Client(conn, &tls.Config{ServerName: name, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() // nobody answers
	return conn.Bytes()
}

// look does with a job's bytes what carry does, and returns those that would go on.
func look(from io.Reader) (kind protocol, name string, passed []byte, err error) {
	near := newClient(&taped{}, from)
	_ = near.await(1, 0)
	var up io.Reader = near
	switch kind = near.sniff(); kind {
	case isTLS:
		var ok bool
		if name, ok = near.serverName(); !ok {
			return kind, "", nil, errors.ErrUnsupported
		}
	case opaque:
		up = &lineGuard{from: near}
	case isHTTP:
	}
	passed, err = io.ReadAll(up)
	return kind, name, passed, err
}

// FuzzSniff checks that looking changes no byte and depends on no split, and that what a
// server would take for HTTP or TLS never passes unchecked.
func FuzzSniff(f *testing.F) {
	for _, text := range []string{
		string(hello("example.com")) + "more", "\x16\x03\x01\xff\xff\x01", "\x15\x03\x01\x00\x02\x01\x5a" + string(hello("a.test")), "\x16", "SSH-2.0-x\r\n",
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "get / HTTP/1.0\n\n", "\r\nPRI * HTTP/2.0\r\n\r\n", "1 / HTTP/1.1\r\n\r\n",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		kind, name, passed, err := look(bytes.NewReader(sent))
		if err == nil && !bytes.Equal(passed, sent) {
			t.Errorf("it became %q", passed)
		}
		splitKind, splitName, _, splitErr := look(iotest.OneByteReader(bytes.NewReader(sent)))
		// HTTP is either seen at once and checked, or seen late and refused.
		if (kind == opaque && err == nil) != (splitKind == opaque && splitErr == nil) || (kind == isTLS) != (splitKind == isTLS) || name != splitName {
			t.Errorf("whole, it is %d %q %v; split, %d %q %v", kind, name, err, splitKind, splitName, splitErr)
		}
		if kind != opaque || err != nil {
			return
		}
		if _, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(bytes.TrimLeft(sent, "\r\n")))); err == nil {
			t.Error("a request passed as another protocol")
		}
		if _, ok := newClient(&taped{}, bytes.NewReader(sent)).serverName(); ok {
			t.Error("a hello passed as another protocol")
		}
	})
}

func TestAHelloIsReadInAnyRecordsAndAnEndlessOneIsNot(t *testing.T) {
	records := func(content []byte, size int) (all []byte) {
		for ; len(content) > 0; content = content[min(size, len(content)):] {
			n := min(size, len(content))
			all = append(append(all, tlsHandshake, 3, 1, byte(n>>8), byte(n)), content[:n]...)
		}
		return all
	}
	for _, size := range []int{1, 7, 1 << 14} {
		if _, name, _, err := look(bytes.NewReader(records(hello("example.com")[5:], size))); name != "example.com" {
			t.Errorf("in records of %d bytes, got %q and %v", size, name, err)
		}
	}
	for _, sent := range [][]byte{records(append([]byte{1, 0xff, 0xff, 0xff}, make([]byte, 1<<20)...), 1<<14), bytes.Repeat([]byte("\x15\x03\x01\x00\x02\x01\x5a"), 1<<17)} {
		from := bytes.NewReader(sent)
		if _, _, _, err := look(from); err == nil || len(sent)-from.Len() > 128<<10 {
			t.Errorf("got %v after %d bytes", err, len(sent)-from.Len())
		}
	}
}

// A resolver asks one question.
type resolver struct {
	net.PacketConn
	query   []byte
	asked   bool
	replies [][]byte
}

func (r *resolver) ReadFrom(p []byte) (int, net.Addr, error) {
	if r.asked {
		return 0, nil, net.ErrClosed
	}
	r.asked = true
	return copy(p, r.query), nil, nil
}

func (r *resolver) WriteTo(p []byte, _ net.Addr) (int, error) {
	r.replies = append(r.replies, p)
	return len(p), nil
}

// FuzzDNS checks that only an allowed name gets an address or a listener, both on the sandbox's loopback.
func FuzzDNS(f *testing.F) {
	for _, name := range []string{"a.Example.com.", "secret.example.com.", "example.com.evil.test.", "localhost.", "."} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeTXT} {
			query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
			if err != nil {
				f.Fatal(err)
			}
			f.Add(query)
		}
	}
	f.Add([]byte("\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01")) // a name that points at itself
	c := capability.Default()
	c.Egress, c.DeniedHosts = []capability.EgressRule{{Domain: "*.example.com"}}, []string{"secret.example.com"}
	f.Fuzz(func(t *testing.T, query []byte) {
		var listening []netip.AddrPort
		job := &resolver{query: query}
		New(t.Context(), Config{
			Capability: c, Trail: audit.New(t.Context(), audit.Config{Log: slog.New(slog.DiscardHandler)}),
			Listen: func(address netip.AddrPort, _ func(net.Conn)) (net.Listener, error) {
				listening = append(listening, address)
				return &net.TCPListener{}, nil
			},
		}).ServeDNS(job, func() {})
		var reply dnsmessage.Message
		for _, wire := range job.replies {
			if err := reply.Unpack(wire); err != nil || len(wire) > 512 || !reply.Response || !bytes.Equal(wire[:2], query[:2]) {
				t.Fatalf("got %q: %v", wire, err)
			}
		}
		if len(reply.Answers) == 0 {
			if len(listening) > 0 {
				t.Errorf("it listens on %v for no name", listening)
			}
			return
		}
		host, address := strings.ToLower(reply.Questions[0].Name.String()), netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A)
		if allowed := strings.HasSuffix("."+host, ".example.com.") && host != "secret.example.com."; !allowed && host != "localhost." || !address.IsLoopback() {
			t.Errorf("%q has the address %s", host, address)
		}
		for _, at := range listening {
			if at.Addr() != address {
				t.Errorf("it listens on %s for %s", at, address)
			}
		}
	})
}
