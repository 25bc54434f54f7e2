package guest

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

// A message is its length in four bytes, and then JSON. Both ends are the same
// binary, so there are no versions.
const (
	largestRequest = 32 << 20 // above any ARG_MAX
	largestReply   = 1 << 20
)

// Operations. Unless it says otherwise, each gets one reply.
const (
	opSetup   = "setup"
	opStart   = "start"  // stdin follows; replies: started, exited, and the exit status
	opOutput  = "output" // no reply; the bytes of a command's stdout or stderr come back
	opKill    = "kill"
	opMeasure = "measure" // these three name a tree, which the first reply to its start gave
	opResize  = "resize"
	opEnd     = "end"
	opGet     = "get"   // replies, each followed by data, until one has none
	opSave    = "save"  // likewise
	opLeave   = "leave" // likewise, for the folders in Args
	opPut     = "put"   // the archive follows
	opDisk    = "disk"
	opDial    = "dial" // after the reply, the stream is the connection
	opUsage   = "usage"
	opListen  = "listen" // the listener lasts as long as the stream, and a byte on that finishes it
	opAccept  = "accept" // after the reply, the stream is the connection
	opPackets = "packets"
	opWrite   = "write" // the content follows
	opStat    = "stat"
	opLstat   = "lstat"
	opLink    = "link"
	opList    = "list" // replies until one has no entries
	opRead    = "read" // the content follows the reply
)

type request struct {
	Op        string
	Setup     json.RawMessage `json:",omitempty"`
	Args, Env []text          `json:",omitempty"`
	Stdin     bool            `json:",omitempty"`
	ID        int             `json:",omitempty"` // of a command or a listener
	Stream    int             `json:",omitempty"` // 0 for stdout, 1 for stderr
	Name      text            `json:",omitempty"`
	Mode      fs.FileMode     `json:",omitempty"`
	Address   netip.AddrPort  `json:",omitzero"`
	// Apart makes a start that of a tree. The rest is for trees and archives.
	Apart, UsersHome bool          `json:",omitempty"`
	Path, User       text          `json:",omitempty"`
	Window           *tiers.Window `json:",omitempty"`
	Room             int64         `json:",omitempty"`
}

type reply struct {
	Fault   *fault          `json:",omitempty"`
	Info    tiers.Info      `json:",omitzero"`
	ID      int             `json:",omitempty"`
	Follows int64           `json:",omitempty"` // so many bytes of data come before the next reply
	Tree    int             `json:",omitempty"`
	Measure tiers.TreeUsage `json:",omitzero"`
	Exit    tiers.Exit      `json:",omitzero"`
	Usage   tiers.Usage     `json:",omitzero"`
	Entries []entry         `json:",omitempty"`
	Address netip.AddrPort  `json:",omitzero"`
	Data    []byte          `json:",omitempty"`
}

// tame keeps an agent's counts from being negative, and any sum of them from overflowing.
func (r *reply) tame() {
	const most = 1 << 56 // two years of CPU time
	u, m := &r.Usage, &r.Measure
	for _, n := range []*int64{(*int64)(&u.CPU), &u.PeakMemory, &u.Disk, &u.Memory, &u.MemoryKills, &u.Tasks, (*int64)(&m.CPU), &m.Memory, &m.Tasks} {
		*n = min(max(*n, 0), most)
	}
}

// text is a string that need not be UTF-8.
type text string

func (t text) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(t)), nil
}

func (t *text) UnmarshalText(encoded []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, encoded)
	*t = text(decoded)
	return err
}

func convert[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}

func send(w io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	}
	return err
}

func receive(r io.Reader, largest uint32, message any) error {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > largest {
		return fmt.Errorf("a message of %d bytes is too large", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

// A fault is an error, with as much of its kind as callers look at.
type fault struct {
	Message string
	Refusal *tiers.Refusal `json:",omitempty"`
	Image   *imageFault    `json:",omitempty"`
	Start   bool           `json:",omitempty"` // Errno is that of executing a program
	Errno   syscall.Errno  `json:",omitempty"`
	Kind    int            `json:",omitempty"` // an index of kinds
}

// An imageFault is a tiers.PullError that lasts. A guest pulls nothing, so it has no other.
type imageFault struct{ Reference, Reason, Hint string }

var kinds = []error{nil, tiers.ErrLost, net.ErrClosed, fs.ErrExist, fs.ErrInvalid, tiers.ErrUnsavable, tiers.ErrBadCheckpoint}

func faultOf(err error) *fault {
	if err == nil {
		return nil
	}
	f := &fault{Message: err.Error(), Start: errors.As(err, new(*tiers.StartError))}
	_, _ = errors.As(err, &f.Refusal), errors.As(err, &f.Errno)
	if pull := (*tiers.PullError)(nil); errors.As(err, &pull) {
		f.Image = &imageFault{pull.Reference, pull.Err.Error(), pull.Hint}
	}
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			f.Kind = i
		}
	}
	return f
}

func (f *fault) Error() string { return fmt.Sprintf("%.1000s", f.Message) }

// Unwrap gives all that the error was: a lost sandbox may also have the errno of a broken pipe.
func (f *fault) Unwrap() (causes []error) {
	if f.Refusal != nil {
		causes = append(causes, f.Refusal)
	}
	if i := f.Image; i != nil {
		causes = append(causes, &tiers.PullError{Reference: fmt.Sprintf("%.200s", i.Reference), Err: fmt.Errorf("%.1000s", i.Reason), Hint: fmt.Sprintf("%.1000s", i.Hint), Lasting: true})
	}
	if f.Errno != 0 {
		causes = append(causes, f.Errno)
	}
	if f.Kind > 0 && f.Kind < len(kinds) {
		causes = append(causes, kinds[f.Kind])
	}
	return causes
}

// multiplexing returns the settings of an end that takes so many streams.
func multiplexing(incoming uint32) *yamux.Config {
	const never = 1000 * time.Hour // a guest may be stopped for long, to cap its CPU rate
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.MeasureRTTInterval, config.ConnectionWriteTimeout = false, never, never
	config.MaxIncomingStreams, config.MaxStreamWindowSize = incoming, config.InitialStreamWindowSize
	config.LogOutput, config.ReadBufSize = io.Discard, 64<<10
	return config
}

// hangUp ends a stream as closing a socket does: what was sent is still read,
// and what the other end then sends fails.
func hangUp(stream *yamux.Stream) {
	_ = stream.CloseWrite()
	_ = stream.Reset()
}

// impatient gives each read and write of a stream a deadline.
type impatient struct{ stream *yamux.Stream }

func (i impatient) Read(p []byte) (int, error) {
	_ = i.stream.SetReadDeadline(time.Now().Add(patience))
	return i.stream.Read(p)
}

func (i impatient) Write(p []byte) (int, error) {
	_ = i.stream.SetWriteDeadline(time.Now().Add(patience))
	return i.stream.Write(p)
}

// A destination remembers whether a copy failed on its side.
type destination struct {
	io.Writer
	failed bool
}

func (d *destination) Write(p []byte) (int, error) {
	n, err := d.Writer.Write(p)
	d.failed = err != nil
	return n, err
}
