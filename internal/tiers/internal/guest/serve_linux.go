package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"sync"
	"sync/atomic"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

// mostStreams is above what a worker opens for listeners, connections and commands.
const mostStreams = 8192

// Inside is the part of a tiers.Lasting that every agent serves.
type Inside interface {
	Info() tiers.Info
	Start(context.Context, tiers.Command) (tiers.Process, error)
	Loopback() tiers.Loopback
	Usage() (tiers.Usage, error)
	Kill() error
	Exec(context.Context, tiers.Exec) (tiers.Tree, error)
	Get(context.Context, tiers.Place, io.Writer) error
	Put(context.Context, tiers.Place, io.Reader, int64) error
	Dial(context.Context, uint16) (net.Conn, error)
}

// filer is an Inside whose files the host cannot reach by itself.
type filer interface {
	WriteFile(ctx context.Context, name string, mode fs.FileMode, content io.Reader) error
	Files() (fs.FS, error)
	Disk() (int64, error)
}

type server struct {
	open func(setup []byte) (Inside, error)

	mu     sync.Mutex
	inside Inside
	held   map[int]any // outputs, trees and listeners, by id
	lastID int
}

// Serve is the agent. It calls open with the host's first message, and returns
// when the host has gone.
func Serve(conn net.Conn, open func(setup []byte) (Inside, error)) error {
	session, err := yamux.Server(conn, multiplexing(mostStreams), nil)
	if err != nil {
		return err
	}
	s := &server{open: open, held: map[int]any{}}
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return nil
		}
		go func() {
			defer hangUp(stream)
			var r request
			err := receive(stream, largestRequest, &r)
			if err == nil {
				err = s.handle(stream, r)
			}
			if err != nil {
				_ = send(stream, reply{Fault: faultOf(err)}) // the host may have stopped listening
			}
		}()
	}
}

func (s *server) handle(stream *yamux.Stream, r request) (err error) {
	s.mu.Lock()
	if r.Op == opSetup && s.inside == nil {
		s.inside, err = s.open(r.Setup)
	}
	inside, held := s.inside, s.held[r.ID]
	s.mu.Unlock()
	if err != nil {
		return err
	} else if inside == nil {
		return errors.New("the sandbox is not set up")
	}

	switch r.Op {
	case opSetup:
		return send(stream, reply{Info: inside.Info()})
	case opStart:
		return s.start(stream, inside, r)
	case opOutput:
		if outputs, ok := held.(*outputs); ok {
			outputs.pass(r.Stream, stream)
		}
		return nil
	case opKill:
		return send(stream, reply{Fault: faultOf(inside.Kill())})
	case opUsage:
		usage, err := inside.Usage()
		return send(stream, reply{Usage: usage, Fault: faultOf(err)})
	case opMeasure, opResize, opEnd:
		return serveTree(stream, held, r)
	case opGet, opPut, opDisk, opDial:
		return serveLasting(stream, inside, r)
	case opSave, opLeave:
		return serveSave(stream, inside, r)
	case opListen:
		return s.listen(stream, inside.Loopback(), r)
	case opAccept:
		return accept(stream, held)
	case opPackets:
		if loopback, ok := inside.Loopback().(tiers.PrivateLoopback); ok {
			return relayPackets(stream, loopback, r)
		}
	}
	if files, ok := inside.(filer); ok {
		return serveFiles(stream, files, r)
	}
	return fmt.Errorf("the agent cannot %s", r.Op)
}

// hold gives a value an id, until release is called.
func (s *server) hold(value any) (id int, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	id, s.held[s.lastID] = s.lastID, value
	return id, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.held, id)
	}
}

// outputs keep a command's stdout and stderr waiting until the host asks for them.
type outputs struct {
	readers [2]*io.PipeReader
	writers [2]*io.PipeWriter
	asked   [2]atomic.Bool
	passed  sync.WaitGroup
}

func (o *outputs) pass(which int, to io.Writer) {
	if which < 0 || which >= len(o.asked) || o.asked[which].Swap(true) {
		return
	}
	defer o.passed.Done()
	_, err := io.Copy(to, o.readers[which])
	o.readers[which].CloseWithError(err)
}

func (s *server) start(stream *yamux.Stream, inside Inside, r request) error {
	o := &outputs{}
	for i := range o.readers {
		o.readers[i], o.writers[i] = io.Pipe()
		o.passed.Add(1)
	}
	cmd := tiers.Command{Args: convert[string](r.Args), Env: convert[string](r.Env), Stdout: o.writers[0], Stderr: o.writers[1]}
	if r.Stdin {
		cmd.Stdin = stream
	}
	process, tree, err := s.launch(inside, cmd, r)
	if err != nil {
		return err
	}
	id, release := s.hold(o)
	defer release()
	// If the host has gone, so will this process.
	_ = send(stream, reply{ID: id, Tree: tree})
	<-process.Exited()
	_ = send(stream, reply{})
	exit, err := process.Wait()
	for _, w := range o.writers {
		_ = w.Close()
	}
	o.passed.Wait()
	if err != nil {
		return err
	}
	usage, _ := inside.Usage() // for the peak that no poll saw; a later look reports any fault
	return send(stream, reply{Exit: exit, Usage: usage})
}
