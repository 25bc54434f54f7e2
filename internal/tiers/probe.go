package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"sbx/capability"
)

const probeTimeout = 20 * time.Second

// Probe runs a small program in a fresh sandbox of the tier, and returns the
// mechanisms that were in force. Nothing less shows that a tier works: a host
// may create a namespace and then deny every use of it. It has a deadline of its own,
// unless ctx has one.
func Probe(ctx context.Context, tier Tier) (enforcement []string, err error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(probeTimeout)
		if slow, ok := tier.(Booter); ok {
			deadline = deadline.Add(slow.BootTimeout())
		}
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	sandbox, err := tier.Create(ctx, Spec{Capability: capability.Default()})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, sandbox.Close()) }()

	const want = 7
	command := Command{
		Args:   shellArgs(fmt.Sprint("exit ", want)),
		Env:    []string{"PATH=" + sandbox.Info().Path},
		Stdout: io.Discard, Stderr: io.Discard,
	}
	if interpreter, ok := tier.(Interpreter); ok {
		command.Snippet = interpreter.Exiting(want)
	}
	process, err := sandbox.Start(ctx, command)
	if err != nil {
		return nil, err
	}
	select {
	case <-process.Exited():
	case <-ctx.Done():
		return nil, fmt.Errorf("the test program did not end: %w", ctx.Err())
	}
	exit, err := process.Wait()
	if err != nil {
		return nil, err
	}
	if exit.Code != want {
		return nil, fmt.Errorf("the test program exited with %d in place of %d", exit.Code, want)
	}
	if usage, _ := sandbox.Usage(); usage.HostFull {
		return nil, errors.New("there is no space left on the disk of the data directory")
	}
	return sandbox.Info().Enforcement, nil
}

func shellArgs(script string) []string {
	if runtime.GOOS == "windows" {
		return []string{"cmd", "/c", script}
	}
	return []string{"sh", "-c", script}
}
