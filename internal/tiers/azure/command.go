package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
)

// A tree is a command in the sandbox, and all that it starts.
type tree struct {
	box    *sandbox
	number int
	ended  chan exitReport // gets one
	// exit and err are set when exited is closed, and lost when delivered is.
	exited, delivered chan struct{}
	exit              tiers.Exit
	err, lost         error

	mu    sync.Mutex
	usage tiers.TreeUsage
	over  bool // ended has had its report
}

func (b *sandbox) Start(ctx context.Context, command tiers.Command) (tiers.Process, error) {
	return b.Exec(ctx, tiers.Exec{Command: command})
}

// Exec implements the method of tiers.Lasting.
func (b *sandbox) Exec(ctx context.Context, e tiers.Exec) (tiers.Tree, error) {
	switch {
	case len(e.Args) == 0:
		return nil, tiers.ErrEmptyCommand
	case e.Terminal != nil:
		return nil, &tiers.Refusal{Reason: "the azure tier cannot give a command a terminal", Hint: "run it without one, or use the seccomp tier"}
	}
	if err := b.actAs(ctx, e.User); err != nil {
		return nil, err
	}
	t := &tree{box: b, ended: make(chan exitReport, 1), exited: make(chan struct{}), delivered: make(chan struct{}), usage: tiers.TreeUsage{Tasks: 1}}
	b.warden.enrol(t)
	stream, err := b.session.Begin(ctx, request{
		"op": "run", "tree": t.number, "args": raw(e.Args), "env": raw(e.Env), "folder": []byte(e.Dir), "input": e.Stdin != nil,
	}, &struct{}{})
	if err != nil {
		b.warden.drop(t)
		return nil, b.notStarted(e, err)
	}
	if e.Stdin != nil {
		go feed(stream, e.Stdin)
	}
	go t.deliver(stream, e.Stdout, e.Stderr)
	go t.await(time.Now(), b.faults())
	return t, nil
}

// actAs comes before anything that a user does to the sandbox's files.
func (b *sandbox) actAs(ctx context.Context, user string) error {
	name, group, _ := strings.Cut(user, ":")
	if slices.Contains([]string{"", "nobody", "65534"}, name) && slices.Contains([]string{"", "nobody", "nogroup", "65534"}, group) {
		return b.flush(ctx)
	}
	return &tiers.Refusal{Reason: fmt.Sprintf("the azure tier has no user but nobody, and cannot act as %q", user), Hint: "name no user, or use the seccomp tier"}
}

// raw keeps JSON from changing what is not UTF-8.
func raw(texts []string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}

func (b *sandbox) notStarted(e tiers.Exec, err error) error {
	failure, ok := errors.AsType[*keeper.Failure](err)
	switch {
	case ok && failure.Step == "program":
		failure.Name = nil
		return &tiers.StartError{Program: e.Args[0], Err: failure}
	case ok && failure.Step == "folder":
		return &tiers.Refusal{Reason: "cannot start in " + failure.Error(), Hint: "a relative folder starts at " + b.info.Workspace}
	}
	return fmt.Errorf("start the command: %w", err)
}

func feed(stream *keeper.Stream, stdin io.Reader) {
	if _, err := io.Copy(stream, stdin); err == nil {
		_ = stream.CloseWrite() // the command may have ended
	}
}

func (t *tree) deliver(stream *keeper.Stream, stdout, stderr io.Writer) {
	defer close(t.delivered)
	defer stream.Abort()
	for writers := map[int]io.Writer{1: stdout, 2: stderr}; ; {
		var output struct{ FD int }
		data, err := stream.Receive(&output)
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.box.session.Lose(err)
			t.lost = t.box.session.Err()
			return
		}
		if to := writers[output.FD]; to != nil {
			if _, err := to.Write(data); err != nil {
				delete(writers, output.FD)
				go t.box.warden.order(order{Do: "shut", Tree: t.number, FD: output.FD}) //nolint:errcheck // Wait tells of a loss
			}
		}
	}
}

// hear takes in a report, and returns whether it is the last.
func (t *tree) hear(news treeReport) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage = tiers.TreeUsage{CPU: max(t.usage.CPU, duration(news.CPU)), Memory: news.Memory, Tasks: news.Tasks}
	if news.Exit != nil && !t.over {
		t.over = true
		t.ended <- *news.Exit
	}
	return t.over && news.Tasks == 0
}

func (b *sandbox) faults() int64 {
	return b.session.Faults.Harmless.Load() + b.session.Faults.Doubtful.Load()
}

// await sees to it that a delay of the service does not change a job's verdict. The worker's
// clock has run since began, when the service had had so many faults.
func (t *tree) await(began time.Time, faults int64) {
	defer close(t.exited)
	b := t.box
	var end exitReport
	select {
	case end = <-t.ended:
	case <-b.session.Done():
		t.err = b.session.Err()
		return
	}
	if t.exit.Code = end.Code & 0xff; end.Code < 0 {
		t.exit = tiers.Signaled(syscall.Signal(-end.Code & 0x7f))
	}
	switch timeout := duration(b.limits.TimeoutSeconds); {
	case b.lasting:
	case end.Overdue: // it would pass for a crash if the worker heard of it before its own deadline
		select {
		case <-time.After(time.Until(began.Add(timeout + time.Second))):
		case <-b.session.Done():
		}
	case duration(end.Seconds) < timeout && time.Since(began) >= timeout && b.faults() > faults:
		t.err = fmt.Errorf("%w: the command ended in time, and faults of Azure held that news back until its timeout", tiers.ErrLost)
	}
}

func (t *tree) Exited() <-chan struct{} { return t.exited }

func (t *tree) Wait() (tiers.Exit, error) {
	<-t.exited
	<-t.delivered
	return t.exit, cmp.Or(t.err, t.lost)
}

// Measure makes no call: it goes by the keeper's last report.
func (t *tree) Measure() (tiers.TreeUsage, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.usage, t.box.session.Err()
}

func (*tree) Resize(tiers.Window) {}

func (t *tree) End() error {
	if usage, err := t.Measure(); err != nil || usage.Tasks == 0 {
		return err
	}
	return t.box.warden.order(order{Do: "end", Tree: t.number})
}
