package guest

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

// killedExit is that of a command which ended with its whole guest.
var killedExit = tiers.Signaled(syscall.SIGKILL)

// A process is a command in a guest.
type process struct {
	sandbox *Sandbox
	tree    int // the agent's name for it, if it is one
	outputs sync.WaitGroup
	writing atomic.Int32 // how many outputs are held up by their writers
	exited  chan struct{}
	done    chan struct{}
	exit    tiers.Exit
	err     error
}

// Start implements tiers.Sandbox.
func (b *Sandbox) Start(ctx context.Context, cmd tiers.Command) (tiers.Process, error) {
	if !b.used.Swap(true) { // a runtime uses CPU time while it waits for its job
		if err := b.config.Runtime.Account.RebaseCPU(); err != nil {
			return nil, err
		}
	}
	return b.start(ctx, cmd, request{})
}

func (b *Sandbox) start(ctx context.Context, cmd tiers.Command, r request) (tiers.Tree, error) {
	if len(cmd.Args) == 0 {
		return nil, tiers.ErrEmptyCommand
	}
	b.used.Store(true)
	killed := b.begin()
	r.Op, r.Args, r.Env, r.Stdin = opStart, convert[text](cmd.Args), convert[text](cmd.Env), cmd.Stdin != nil
	control, started, err := b.client.ask(ctx, r)
	if f := (*fault)(nil); errors.As(err, &f) && f.Start {
		return nil, &tiers.StartError{Program: cmd.Args[0], Err: f.Errno}
	}
	p := &process{sandbox: b, tree: started.Tree, exited: make(chan struct{}), done: make(chan struct{})}
	if err != nil {
		// A command can be at its limit before the agent has said that it started.
		if p.err = b.explain(err); p.err != nil {
			return nil, p.err
		}
		p.exit = killedExit
		close(p.exited)
		close(p.done)
		return p, nil
	}
	for i, to := range []io.Writer{cmd.Stdout, cmd.Stderr} {
		stream, err := b.client.open(ctx, request{Op: opOutput, ID: started.ID, Stream: i})
		if err != nil { // which the control stream then reports
			_ = control.Reset()
			break
		}
		p.outputs.Go(func() { p.deliver(to, stream) })
	}
	if cmd.Stdin != nil {
		go func() {
			if _, err := io.Copy(control, cmd.Stdin); err == nil || !r.Apart { // as in tiers.Exec
				_ = control.CloseWrite()
			}
		}()
	}
	go p.follow(control)
	go p.bound(killed)
	return p, nil
}

func (p *process) deliver(to io.Writer, stream *yamux.Stream) {
	defer hangUp(stream)
	for buffer := make([]byte, 32<<10); ; {
		n, err := stream.Read(buffer)
		if n > 0 {
			p.writing.Add(1)
			_, failed := to.Write(buffer[:n])
			p.writing.Add(-1)
			err = errors.Join(err, failed)
		}
		if err != nil {
			return
		}
	}
}

func (p *process) follow(control *yamux.Stream) {
	defer close(p.done)
	defer hangUp(control)
	last, err := next(control)
	close(p.exited)
	if err == nil {
		last, err = next(control)
	}
	p.outputs.Wait()
	if p.exit = last.Exit; err != nil {
		p.exit, p.err = killedExit, p.sandbox.explain(lost(context.Background(), err))
	}
	p.sandbox.note(last.Usage)
}

// bound cuts off an agent that does not wind up a command which has ended or was
// killed. Time that the command's own reader takes does not count.
func (p *process) bound(killed <-chan struct{}) {
	select {
	case <-killed:
	case <-p.exited:
	}
	const step = 100 * time.Millisecond
	for waited := time.Duration(0); waited < patience; {
		select {
		case <-p.done:
			return
		case <-time.After(step):
		}
		if p.writing.Load() == 0 {
			waited += step
		}
	}
	p.sandbox.force()
}

func (p *process) Exited() <-chan struct{} { return p.exited }

func (p *process) Wait() (tiers.Exit, error) {
	<-p.done
	return p.exit, p.err
}
