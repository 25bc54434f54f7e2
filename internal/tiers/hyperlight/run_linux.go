package hyperlight

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"

	"sbx/internal/tiers"
)

// A run is one snippet. It implements tiers.Tree.
type run struct {
	sandbox *sandbox
	bridge  *bridge
	before  tiers.TreeUsage

	killed  chan struct{}
	killing sync.Once

	// The rest is set when exited is closed.
	exited chan struct{}
	exit   tiers.Exit
	err    error
	used   tiers.TreeUsage
}

// attend runs the snippet to its end.
func (r *run) attend(cmd tiers.Command) {
	defer close(r.exited)
	last, err := r.relay(cmd)
	_, _ = r.sandbox.Usage() // for the peak that no poll saw
	now, _ := r.bridge.Measure()
	r.used.CPU = max(now.CPU-r.before.CPU, 0)
	if r.exit.Code = last.Code; err == nil && last.Crash == "" {
		return
	}
	// The runtime's own words come first. A guest that aborts adds some that a job may have chosen.
	cause, _, _ := strings.Cut(last.Crash, "Guest aborted")
	r.err = r.bridge.end()
	switch {
	case errors.Is(err, errOutputClosed):
		r.exit = tiers.Signaled(syscall.SIGPIPE)
	case err != nil: // by a kill, or by what the job has made the runtime do
		exit, lost := r.bridge.Wait()
		if r.exit, r.err = exit, errors.Join(r.err, lost); exit.Signal == 0 {
			r.err = fmt.Errorf("%w: its bridge ended with code %d: %s", tiers.ErrLost, exit.Code, r.bridge.words)
		}
	case strings.HasPrefix(cause, "Execution failed") && (strings.Contains(cause, "InternalError") || strings.Contains(cause, "FailEntry")): // the host's KVM
		r.err = fmt.Errorf("%w: %s", tiers.ErrLost, brief(last.Crash))
	case strings.Contains(last.Crash, "Out of physical memory"):
		r.sandbox.ranOutOfMemory()
		r.exit = tiers.Signaled(syscall.SIGKILL)
	default:
		_, _ = fmt.Fprintln(cmd.Stderr, "the guest crashed:", brief(last.Crash)) // the exit code tells too
		r.exit = tiers.Signaled(syscall.SIGABRT)
	}
}

var errOutputClosed = errors.New("nobody reads the output")

// relay carries the snippet's streams, and returns the message that ends it.
func (r *run) relay(cmd tiers.Command) (m message, err error) {
	none := []string{}
	err = r.bridge.tell(message{Op: "run", Snippet: cmd.Snippet.Text, Env: append(none, cmd.Env...), Tools: append(none, r.sandbox.job.ToolAllowlist...)})
	for err == nil {
		if m, err = r.bridge.hear(); err != nil {
			break
		}
		switch m.Op {
		case "exit":
			return m, nil
		case "input":
			err = r.feed(cmd.Stdin)
		case "stdout", "stderr":
			if _, closed := map[string]io.Writer{"stdout": cmd.Stdout, "stderr": cmd.Stderr}[m.Op].Write(m.Data); closed != nil {
				err = errOutputClosed
			}
		default:
			err = fmt.Errorf("the bridge said %.20q", m.Op)
		}
	}
	return m, err
}

// feed gives the bridge the next part of stdin, which is empty at its end.
func (r *run) feed(stdin io.Reader) error {
	part := make(chan []byte, 1)
	if stdin == nil {
		part <- nil
	} else {
		go func() {
			buffer := make([]byte, 64<<10)
			if n, err := io.ReadAtLeast(stdin, buffer, 1); err == nil || errors.Is(err, io.EOF) {
				part <- buffer[:n]
			}
		}()
	}
	select {
	case data := <-part:
		return r.bridge.tell(message{Op: "input", Data: data})
	case <-r.killed:
	case <-r.bridge.Exited():
	}
	return io.ErrClosedPipe
}

func (r *run) over() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

// interrupt has attend end the machine, as nothing less stops a guest.
func (r *run) interrupt() {
	r.killing.Do(func() {
		if close(r.killed); !r.over() {
			_ = r.bridge.end() // attend does it again, and keeps the error
		}
	})
}

func (r *run) Exited() <-chan struct{} { return r.exited }

func (r *run) Wait() (tiers.Exit, error) {
	<-r.exited
	return r.exit, r.err
}

func (r *run) Measure() (tiers.TreeUsage, error) {
	if r.over() {
		return r.used, nil
	}
	now, err := r.bridge.Measure()
	return tiers.TreeUsage{CPU: max(now.CPU-r.before.CPU, 0), Memory: max(now.Memory-r.before.Memory, 0), Tasks: 1}, err
}

func (*run) Resize(tiers.Window) {}

func (r *run) End() error {
	r.interrupt()
	return nil
}
