package guest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"sbx/internal/tiers"
)

// framed makes a message of each line. One that starts with = goes as it is.
func framed(lines string) (wire []byte) {
	for line := range strings.SplitSeq(lines, "\n") {
		raw, isRaw := strings.CutPrefix(line, "=")
		if !isRaw {
			wire = binary.BigEndian.AppendUint32(wire, uint32(len(raw)))
		}
		wire = append(wire, raw...)
	}
	return wire
}

// FuzzRequestRoundTrip checks that any bytes in a name or an argument arrive as they are.
func FuzzRequestRoundTrip(f *testing.F) {
	f.Add("\xff\x00<", "", int64(-1))
	f.Fuzz(func(t *testing.T, a, b string, n int64) {
		sent := request{Op: opStart, Args: []text{text(a), text(b)}, Env: []text{text(b)}, Name: text(a), Path: text(b), Room: n, Mode: fs.FileMode(n)}
		var wire bytes.Buffer
		var got request
		if err := errors.Join(send(&wire, sent), receive(iotest.OneByteReader(&wire), largestRequest, &got)); err != nil || !reflect.DeepEqual(got, sent) || wire.Len() > 0 {
			t.Errorf("%+v became %+v: %v", sent, got, err)
		}
	})
}

// FuzzReplies has an agent give one answer to whatever the host asks.
func FuzzReplies(f *testing.F) {
	for _, answer := range []string{
		`{"Usage":{"CPU":-1,"PeakMemory":9223372036854775807,"Disk":-9223372036854775808,"Memory":-1,"MemoryKills":-1,"Tasks":-1}}`,
		`{"Measure":{"CPU":9223372036854775807,"Memory":-1,"Tasks":-1}}`,
		`{"Entries":[{"Base":"YQ==","Bytes":2},{"Base":"Yg=="}]}` + "\n{}", `{"Entries":[{"Base":"Li4=","Bytes":2}]}` + "\n=abc",
		`{"Follows":3}` + "\n=abc\n{}", `{"Follows":9223372036854775807}` + "\n=more than there is room for",
		`{"Fault":{"Kind":99,"Errno":18446744073709551615}}`, `{"Fault":{"Refusal":{}}}`, "=\xff\xff\xff\xff",
	} {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		c, _ := hostile(t, func(w io.Writer) { _, _ = w.Write(framed(answer)) })
		got, err := c.call(t.Context(), request{Op: opUsage})
		if err != nil && (!errors.Is(err, tiers.ErrLost) && !errors.As(err, new(*fault)) || len(err.Error()) > 5000) {
			t.Errorf("got %v", err)
		}
		u, m := got.Usage, got.Measure
		for _, n := range []int64{int64(u.CPU), u.PeakMemory, u.Disk, u.Memory, u.MemoryKills, u.Tasks, int64(m.CPU), m.Memory, m.Tasks} {
			if n < 0 || n > 1<<56 {
				t.Errorf("got %+v and %+v", u, m)
			}
		}

		const room = 8
		var archive bytes.Buffer
		if err := c.save(t.Context(), request{Op: opSave}, &archive, room); archive.Len() > room {
			t.Errorf("saved %q: %v", archive.Bytes(), err)
		}
		view := newFiles(c, 0)
		listed, _ := view.ReadDir(".")
		for _, e := range listed {
			if name := strings.ToValidUTF8(e.Name(), "?"); !fs.ValidPath(name) || name == "." || strings.Contains(name, "/") {
				t.Errorf("listed %q", e.Name())
			}
		}
		if file, err := view.Open("f"); err == nil {
			info, _ := file.Stat()
			if content, _ := io.ReadAll(file); int64(len(content)) > info.Size() {
				t.Errorf("a file of %d bytes has %q", info.Size(), content)
			}
		}
	})
}

// A husk is a sandbox that runs nothing and has no network, and whose commands have ended.
type husk struct {
	Inside
	tiers.Tree
	tiers.PrivateLoopback
}

func (husk) Info() tiers.Info                                                { return tiers.Info{} }
func (h husk) Start(context.Context, tiers.Command) (tiers.Process, error)   { return h, nil }
func (h husk) Exec(context.Context, tiers.Exec) (tiers.Tree, error)          { return h, nil }
func (h husk) Loopback() tiers.Loopback                                      { return h }
func (husk) Usage() (tiers.Usage, error)                                     { return tiers.Usage{Tasks: 7}, nil }
func (husk) Kill() error                                                     { return nil }
func (husk) Get(context.Context, tiers.Place, io.Writer) error               { return fs.ErrNotExist }
func (husk) Put(context.Context, tiers.Place, io.Reader, int64) error        { return fs.ErrPermission }
func (husk) Dial(context.Context, uint16) (net.Conn, error)                  { return nil, net.ErrClosed }
func (husk) Listen(netip.AddrPort) (tiers.Listener, error)                   { return nil, net.ErrClosed }
func (husk) ListenPacket(netip.AddrPort) (net.PacketConn, error)             { return nil, net.ErrClosed }
func (husk) WriteFile(context.Context, string, fs.FileMode, io.Reader) error { return fs.ErrPermission }
func (husk) Files() (fs.FS, error)                                           { return fstest.MapFS{"f": {Data: []byte("x")}}, nil }
func (husk) Disk() (int64, error)                                            { return 0, nil }
func (husk) Wait() (tiers.Exit, error)                                       { return tiers.Exit{}, nil }
func (husk) Measure() (tiers.TreeUsage, error)                               { return tiers.TreeUsage{}, nil }
func (husk) Resize(tiers.Window)                                             {}
func (husk) End() error                                                      { return nil }

func (husk) Exited() <-chan struct{} {
	exited := make(chan struct{})
	close(exited)
	return exited
}

// FuzzRequests checks that an agent with a command outlives any requests, and still answers.
func FuzzRequests(f *testing.F) {
	for _, requests := range []string{
		`{"Op":"output","ID":2,"Stream":2}`, `{"Op":"output","ID":2,"Stream":-1}`, strings.Repeat(`{"Op":"output","ID":2}`+"\n", 3), `{"Op":"resize","ID":1}`,
		`{"Op":"end","ID":1}` + "\n" + `{"Op":"measure","ID":1}`, `{"Op":"accept","ID":1}`, `{"Op":"leave"}`, `{"Op":"packets"}`, `{"Op":"read","Name":"Zg=="}`,
		`{"Op":"list","Name":"Lg=="}`, `{"Op":"setup"}`, "=\xff\xff\xff\xff",
	} {
		f.Add(requests)
	}
	f.Fuzz(func(t *testing.T, requests string) {
		near, far := net.Pipe()
		go Serve(far, func([]byte) (Inside, error) { return husk{}, nil }) //nolint:errcheck // then no call is answered
		c, err := connect(near)
		if err != nil {
			t.Fatal(err)
		}
		defer c.session.Close() //nolint:errcheck // it cannot fail
		_, badSetup := c.setUp(t.Context(), nil)
		_, started, badStart := c.ask(t.Context(), request{Op: opStart, Apart: true})
		if err := errors.Join(badSetup, badStart); err != nil || started.Tree != 1 || started.ID != 2 {
			t.Fatalf("got %+v and %v", started, err)
		}
		lines := strings.Split(requests, "\n")
		for _, line := range lines[:min(len(lines), 8)] {
			stream, err := c.session.OpenStream(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			_, _ = stream.Write(framed(line)) // it may be refused first
			_ = stream.CloseWrite()
			_, _ = stream.Read(make([]byte, 1))
		}
		if got, err := c.call(t.Context(), request{Op: opUsage}); err != nil || got.Usage.Tasks != 7 {
			t.Errorf("got %+v and %v", got, err)
		}
	})
}
