package keeper

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"unicode"

	"github.com/libp2p/go-yamux/v5"
)

// streams returns a function that gives the two ends of a new stream.
func streams(f *testing.F) func(*testing.T) (ours, theirs *Stream) {
	near, far := net.Pipe()
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.LogOutput = false, io.Discard
	client, badClient := yamux.Client(near, config, nil)
	server, badServer := yamux.Server(far, config, nil)
	if err := errors.Join(badClient, badServer); err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return func(t *testing.T) (_, _ *Stream) {
		ours, badOpen := client.OpenStream(t.Context())
		theirs, badAccept := (&Session{mux: server, ctx: t.Context()}).Accept()
		if err := errors.Join(badOpen, badAccept); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = ours.Reset(), theirs.Reset() })
		return &Stream{ours, theirs.session}, theirs
	}
}

// FuzzReceive checks that a whole message arrives as it was sent whatever follows, that
// the rest ends cleanly only between two messages, and that errors are fit to show.
func FuzzReceive(f *testing.F) {
	for _, rest := range []string{
		"", "\x00\x00\x00\x02\x00\x00\x00\x01{}x", "\x00\x00\x00\x02\x00\x00\x00\x09{}", "\x00\x00\x00\x02\x00\x00\x00\x00", "\xff\xff\xff\xff\x00\x00\x00\x03{}",
		"\x00\x00\x00\x1e\x00\x00\x00\x00" + `{"Errno":"E","Why":"\u001b[H"}`, "\x00\x00\x00\x20\x00\x00\x00\x00" + `{"Errno":"ENOENT","Name":"Gw=="}`,
	} {
		f.Add([]byte("body"), []byte(rest))
	}
	open := streams(f)
	f.Fuzz(func(t *testing.T, body, rest []byte) {
		ours, theirs := open(t)
		body = body[:min(len(body), Chunk)]
		type message struct{ Size int }
		go func() { // a failure shows in what arrives
			_ = theirs.Send(message{len(body)}, body)
			_, _ = theirs.Write(rest)
			_ = theirs.CloseWrite()
		}()
		var head message
		got, err := ours.Receive(&head)
		if err != nil || head.Size != len(body) || !bytes.Equal(got, body) {
			t.Fatalf("got %+v, %q and %v", head, got, err)
		}
		for {
			if got, err = ours.Receive(&head); err != nil {
				break
			}
			end := 8 + int(rest[1])<<16 + int(rest[2])<<8 + int(rest[3]) + len(got)
			if len(got) > Chunk || !bytes.HasSuffix(rest[:end], got) {
				t.Fatalf("got %q of %q", got, rest)
			}
			rest = rest[end:]
		}
		if text := err.Error(); errors.Is(err, io.EOF) != (len(rest) == 0) || len(text) > 4000 || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("with %q left, got %q", rest, text)
		}
	})
}
