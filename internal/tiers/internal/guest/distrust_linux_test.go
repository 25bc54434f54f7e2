package guest

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"strings"
	"testing"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

// hostile returns a client whose agent answers every request as it is told to.
func hostile(t *testing.T, answer func(io.Writer)) (*client, *yamux.Session) {
	near, far := net.Pipe()
	agent, err := yamux.Server(far, multiplexing(mostStreams), nil)
	c, clientErr := connect(near)
	if err = errors.Join(err, clientErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = c.session.Close(), agent.Close() })
	go func() {
		for stream, err := agent.AcceptStream(); err == nil; stream, err = agent.AcceptStream() {
			if receive(stream, largestRequest, &request{}) == nil {
				answer(stream)
			}
			hangUp(stream)
		}
	}()
	return c, agent
}

func TestABrokenReplyLosesTheSandbox(t *testing.T) {
	for _, bytes := range []string{"", "\xff\xff\xff\xff", "\x00\x00\x00\x09{}", "\x00\x00\x00\x02[]"} {
		c, _ := hostile(t, func(w io.Writer) { _, _ = io.WriteString(w, bytes) })
		if _, err := c.call(t.Context(), request{Op: opUsage}); !errors.Is(err, tiers.ErrLost) {
			t.Errorf("%q: got %v", bytes, err)
		}
	}
}

func TestAListingMustBePlausible(t *testing.T) {
	for _, names := range [][]text{{".."}, {"../../etc/passwd"}, {""}, {"a\x00"}, {"a", "a"}, {text(strings.Repeat("x", 256))}} {
		c, _ := hostile(t, func(w io.Writer) {
			for _, name := range names {
				_ = send(w, reply{Entries: []entry{{Base: name}}})
			}
			_ = send(w, reply{})
		})
		if _, err := fs.ReadDir(newFiles(c, 0), "."); !errors.Is(err, errImplausible) {
			t.Errorf("%q: got %v", names, err)
		}
	}
}

func TestAnEndlessTreeEnds(t *testing.T) {
	c, _ := hostile(t, func(w io.Writer) {
		if send(w, reply{Entries: []entry{{Base: "deeper", Bits: fs.ModeDir}}}) == nil {
			_ = send(w, reply{})
		}
	})
	view := newFiles(c, 0)
	view.entries.Store(50)
	if err := fs.WalkDir(view, ".", func(_ string, _ fs.DirEntry, err error) error { return err }); !errors.Is(err, errImplausible) {
		t.Errorf("got %v", err)
	}
}

func TestAFileIsNoLongerThanItsSize(t *testing.T) {
	c, _ := hostile(t, func(w io.Writer) {
		_ = send(w, reply{Entries: []entry{{Base: "f", Bytes: 3}}})
		_, _ = io.WriteString(w, "more than three")
	})
	if got, err := fs.ReadFile(newFiles(c, 0), "f"); string(got) != "mor" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnAgentCanOpenNoStream(t *testing.T) {
	_, agent := hostile(t, func(io.Writer) {})
	stream, err := agent.OpenStream(t.Context())
	if err == nil {
		_, err = stream.Read(make([]byte, 1))
	}
	if !errors.Is(err, yamux.ErrStreamReset) {
		t.Errorf("got %v", err)
	}
}
