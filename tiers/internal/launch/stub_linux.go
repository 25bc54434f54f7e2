package launch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrGone means that a stub has ended.
var ErrGone = errors.New("a supervising process has ended")

// errNoReply is ErrGone for a stub that did take the script.
var errNoReply = fmt.Errorf("%w", ErrGone)

// A Stub is the worker's handle on a stub process. It is safe for concurrent use.
type Stub struct {
	conn        *net.UnixConn
	pid         int
	dataAddress uint64
	exit        *Exit

	call    sync.Mutex // held from a script until its reply
	replies chan reply // nil until the stub first forks; then listen feeds it

	mu       sync.Mutex
	forking  *Exit // belongs to the child that the pending reply will name
	children map[int]*Exit
	reaped   time.Duration
}

type reply struct {
	message
	file *os.File
}

// Exit is how a stub, or the program that it became, ended. Its fields are
// valid once Done is closed.
type Exit struct {
	Done   chan struct{}
	Status syscall.WaitStatus
	MaxRSS int64 // bytes; the largest of the process and those that it waited for
	Lost   bool  // its parent ended first, so there is no status
}

// newStubSocket returns a handle and the other end of its socket.
func newStubSocket() (*Stub, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "stub"), os.NewFile(uintptr(fds[1]), "stub")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return &Stub{conn: conn.(*net.UnixConn)}, theirs, nil
}

// Pid returns the stub's process id, in its parent's PID namespace.
func (p *Stub) Pid() int { return p.pid }

// Exit returns the record of the stub's end.
func (p *Stub) Exit() *Exit { return p.exit }

// Reaped returns the CPU time of the stub's children that have ended, adopted ones too.
func (p *Stub) Reaped() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reaped
}

// Script returns an empty script for this stub or any of its relatives.
func (p *Stub) Script() *Script { return &Script{address: p.dataAddress} }

// Run runs a script. A step that fails gives a *StepError.
func (p *Stub) Run(s *Script) error {
	_, err := p.roundTrip(s, nil)
	return err
}

// Fetch runs a script and returns the descriptor of its Script.Open step.
func (p *Stub) Fetch(s *Script) (*os.File, error) {
	r, err := p.roundTrip(s, nil)
	if err == nil && r.file == nil {
		err = errors.New("the stub sent no descriptor")
	}
	return r.file, err
}

// Fork makes a new stub, with flags for clone(2).
func (p *Stub) Fork(flags int) (*Stub, error) {
	child, theirs, err := newStubSocket()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	child.dataAddress, child.exit = p.dataAddress, &Exit{Done: make(chan struct{})}

	s := p.Script()
	s.Call("clone", trapFork, flags, theirs)
	r, err := p.roundTrip(s, child.exit)
	if err != nil {
		child.Close()
		return nil, err
	}
	child.pid = int(r.value)
	return child, nil
}

// Exec runs a script and then turns the stub into the first of the programs
// that exists. A bare syscall.Errno is the error of execve itself. The handle
// is closed in any case; Exit stays valid.
func (p *Stub) Exec(s *Script, programs, argv, env []string) error {
	defer p.Close()
	s.Call("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, Words(0), 0, 8)
	argvAt, envAt := s.placeVector(argv), s.placeVector(env)
	for _, program := range programs {
		s.add("", unix.SYS_EXECVE, stepMayFail|stepNoteError, []any{program, argvAt, envAt})
	}
	r, err := p.roundTrip(s, nil)
	switch {
	case errors.Is(err, errNoReply): // the socket closes on exec
		return nil
	case err != nil:
		return err
	case r.errno != 0:
		return syscall.Errno(r.errno)
	}
	return unix.ENOENT
}

// KillAll kills the descendants of a stub that is PID 1 or a subreaper, and
// returns once their exits are recorded.
func (p *Stub) KillAll() error {
	s := p.Script()
	s.Call("kill the sandbox's processes", trapKillAll)
	return p.Run(s)
}

// Close ends the stub, without waiting.
func (p *Stub) Close() { _ = p.conn.Close() }

func (p *Stub) roundTrip(s *Script, forking *Exit) (reply, error) {
	wire, err := s.encode()
	if err != nil {
		return reply{}, err
	}
	p.call.Lock()
	defer p.call.Unlock()
	if forking != nil {
		p.expectChild(forking)
	}

	var oob []byte
	if len(s.files) > 0 {
		oob = unix.UnixRights(s.files...)
	}
	n, _, err := p.conn.WriteMsgUnix(wire, oob, nil)
	runtime.KeepAlive(s.keep)
	if err == nil && n < len(wire) {
		_, err = p.conn.Write(wire[n:])
	}
	if err != nil {
		p.Close() // half a script may be on its way
		return reply{}, fmt.Errorf("%w: %w", ErrGone, err)
	}

	var r reply
	if p.replies == nil {
		r.message, r.file, err = p.receive()
	} else {
		r = <-p.replies
	}
	if err != nil || r.kind != msgReply {
		return reply{}, errNoReply
	}
	return r, s.failure(r.message)
}

// expectChild starts to listen for exits, which only a parent has to report.
func (p *Stub) expectChild(exit *Exit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forking = exit
	if p.replies == nil {
		p.replies, p.children = make(chan reply, 1), map[int]*Exit{}
		go p.listen()
	}
}

func (p *Stub) listen() {
	for {
		m, file, err := p.receive()
		if err != nil {
			break
		}
		p.record(m)
		if m.kind == msgReply {
			p.replies <- reply{m, file}
		}
	}
	close(p.replies)
	p.Close() // its owner may never look at it again
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, exit := range p.children {
		exit.Lost = true
		close(exit.Done)
	}
}

// record notes births and deaths in the order that the stub saw them.
func (p *Stub) record(m message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pid := int(m.value)
	p.reaped += time.Duration(m.cpu) * time.Microsecond
	if m.kind == msgReply {
		if p.forking != nil && m.step < 0 {
			p.children[pid] = p.forking
		}
		p.forking = nil
	} else if exit := p.children[pid]; exit != nil {
		delete(p.children, pid)
		exit.Status, exit.MaxRSS = syscall.WaitStatus(m.status), int64(m.memory)<<10
		close(exit.Done)
	}
}

func (p *Stub) receive() (m message, file *os.File, err error) {
	buf, oob := bytesOf(&m, 1), make([]byte, unix.CmsgSpace(4))
	n, oobn, _, _, err := p.conn.ReadMsgUnix(buf, oob)
	if err != nil {
		return m, nil, err
	}
	if _, err = io.ReadFull(p.conn, buf[n:]); err != nil {
		return m, nil, err
	}
	if controls, _ := unix.ParseSocketControlMessage(oob[:oobn]); len(controls) == 1 {
		if fds, _ := unix.ParseUnixRights(&controls[0]); len(fds) == 1 {
			file = os.NewFile(uintptr(fds[0]), "from a stub")
		}
	}
	return m, file, nil
}
