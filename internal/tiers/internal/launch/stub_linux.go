package launch

import (
	"errors"
	"fmt"
	"io"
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
	socket      *os.File
	raw         syscall.RawConn
	pid         int
	dataAddress uint64
	exit        *Exit

	call    sync.Mutex // held from a script until its reply
	replies chan reply // nil until the stub first forks; then listen feeds it

	mu       sync.Mutex
	forking  *Exit // belongs to the child that the pending reply will name
	children map[int]*Exit
	reaped   time.Duration
	parent   bool // it may have a child
}

type reply struct {
	message
	files []*os.File
	// failure is what a spawned child has said, if anything.
	failure *message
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
func newStubSocket() (_ *Stub, theirs int, _ error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, os.NewSyscallError("socketpair", err)
	}
	_, err = unix.FcntlInt(uintptr(fds[0]), unix.F_SETFL, unix.O_NONBLOCK)
	p := &Stub{socket: os.NewFile(uintptr(fds[0]), "stub")}
	if err == nil {
		p.raw, err = p.socket.SyscallConn()
	}
	if err != nil {
		return nil, 0, errors.Join(err, p.socket.Close(), unix.Close(fds[1]))
	}
	return p, fds[1], nil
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
	files, err := p.FetchAll(s)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// FetchAll is Fetch for any number of such steps.
func (p *Stub) FetchAll(s *Script) ([]*os.File, error) {
	r, err := p.roundTrip(s, nil)
	if err == nil && len(r.files) != s.opens {
		err = errors.New("a descriptor from the stub is missing")
	}
	if err != nil {
		for _, file := range r.files {
			_ = file.Close()
		}
		return nil, err
	}
	return r.files, nil
}

// Fork makes a new stub, with flags for clone(2).
func (p *Stub) Fork(flags int) (*Stub, error) { return p.ForkAfter(p.Script(), flags) }

// ForkAfter is Run and Fork in one.
func (p *Stub) ForkAfter(s *Script, flags int) (*Stub, error) {
	child, theirs, err := newStubSocket()
	if err != nil {
		return nil, err
	}
	defer unix.Close(theirs)
	child.dataAddress, child.exit = p.dataAddress, &Exit{Done: make(chan struct{})}

	s.Call("clone", trapFork, flags, s.passDescriptor(theirs))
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
	s.execute(programs, argv, env)
	r, err := p.roundTrip(s, nil)
	if errors.Is(err, errNoReply) { // the socket closes on exec
		return nil
	} else if err != nil {
		return err
	}
	return s.execFailure(r.message)
}

// Spawn is Fork and Exec in one, for the steps that prepare adds. The stub stands
// still until the program runs, so there must be no process that could stop the child.
func (p *Stub) Spawn(prepare func(*Script) error, programs, argv, env []string) (*Exit, error) {
	s, exit := p.Script(), &Exit{Done: make(chan struct{})}
	s.Call("clone", trapSpawn)
	if err := prepare(s); err != nil {
		return nil, err
	}
	s.execute(programs, argv, env)
	r, err := p.roundTrip(s, exit)
	if err == nil && r.failure != nil {
		err = s.execFailure(*r.failure)
	}
	return exit, err
}

// Childless reports whether the stub is known to have seen its last child end. For
// PID 1 or a subreaper, that means that it has no descendants.
func (p *Stub) Childless() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.children != nil && !p.parent && p.forking == nil
}

// KillAll kills the descendants of a stub that is PID 1 or a subreaper, and
// returns once their exits are recorded.
func (p *Stub) KillAll() error {
	if p.Childless() {
		return nil
	}
	s := p.Script()
	s.Call("kill the sandbox's processes", trapKillAll)
	return p.Run(s)
}

// Close ends the stub, without waiting.
func (p *Stub) Close() { _ = p.socket.Close() }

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

	err = p.send(wire, s.files)
	runtime.KeepAlive(s.keep)
	if err != nil {
		p.Close() // half a script may be on its way
		return reply{}, fmt.Errorf("%w: %w", ErrGone, err)
	}

	var r reply
	if p.replies == nil {
		r.message, r.files, err = p.receive()
	} else {
		r = <-p.replies
	}
	if err != nil || r.kind != msgReply {
		return reply{}, errNoReply
	}
	return r, s.failure(r.message)
}

func (p *Stub) send(wire []byte, files []int) (failure error) {
	var oob []byte
	if len(files) > 0 {
		oob = unix.UnixRights(files...)
	}
	err := p.raw.Write(func(fd uintptr) bool {
		for len(wire) > 0 && failure == nil {
			switch n, err := unix.SendmsgN(int(fd), wire, oob, nil, unix.MSG_NOSIGNAL); {
			case errors.Is(err, unix.EAGAIN):
				return false
			case err == nil:
				wire, oob = wire[n:], nil
			case !errors.Is(err, unix.EINTR):
				failure = err
			}
		}
		return true
	})
	return errors.Join(err, failure)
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
	for failure := (*message)(nil); ; {
		m, files, err := p.receive()
		if err != nil {
			break
		} else if m.kind == msgFailed {
			failure = &m
		} else if p.record(m); m.kind == msgReply {
			p.replies <- reply{m, files, failure}
			failure = nil
		}
	}
	close(p.replies)
	p.Close() // its owner may never look at it again
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parent = true // so that KillAll finds it gone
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
			p.children[pid], p.parent = p.forking, true
		}
		p.forking = nil
		return
	}
	p.parent = syscall.Errno(m.errno) != unix.ECHILD
	if exit := p.children[pid]; exit != nil {
		delete(p.children, pid)
		exit.Status, exit.MaxRSS = syscall.WaitStatus(m.status), int64(m.memory)<<10
		close(exit.Done)
	}
}

func (p *Stub) receive() (m message, files []*os.File, failure error) {
	buf, oob := bytesOf(&m, 1), make([]byte, unix.CmsgSpace(4*maxFiles))
	err := p.raw.Read(func(fd uintptr) bool {
		for len(buf) > 0 && failure == nil {
			switch n, oobn, _, _, err := unix.Recvmsg(int(fd), buf, oob, unix.MSG_CMSG_CLOEXEC); {
			case errors.Is(err, unix.EAGAIN):
				return false
			case err == nil && n == 0:
				failure = io.EOF
			case err == nil:
				buf, files = buf[n:], append(files, filesIn(oob[:oobn])...)
			case !errors.Is(err, unix.EINTR):
				failure = err
			}
		}
		return true
	})
	return m, files, errors.Join(err, failure)
}

func filesIn(oob []byte) (files []*os.File) {
	controls, _ := unix.ParseSocketControlMessage(oob)
	for _, control := range controls {
		fds, _ := unix.ParseUnixRights(&control)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "from a stub"))
		}
	}
	return files
}
