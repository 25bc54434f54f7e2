package conformance

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

// patience bounds a wait for something that must happen. It is no measure of speed.
var patience = testbed.Patience(time.Minute)

// Box is a sandbox that lasts until its test ends.
type Box struct {
	tiers.Sandbox
	t *testing.T
}

// Outcome is how a command ended and what it printed.
type Outcome struct {
	tiers.Exit
	Stdout, Stderr string
}

// Shell returns the command that runs a script with the given arguments.
func (b Box) Shell(script string, args ...string) tiers.Command {
	info := b.Info()
	return tiers.Command{
		Args: append([]string{"sh", "-c", script, "sh"}, args...),
		Env:  []string{"PATH=" + info.Path, "HOME=" + info.Home, "TMPDIR=" + info.Temp},
	}
}

// Sh runs a script to its end.
func (b Box) Sh(script string, args ...string) Outcome {
	b.t.Helper()
	return b.begin(b.Shell(script, args...))()
}

// Want runs a script, which must succeed and print the text.
func (b Box) Want(text, script string, args ...string) {
	b.t.Helper()
	if got := b.Sh(script, args...); got.Code != 0 || strings.TrimSpace(got.Stdout) != text {
		b.t.Errorf("%s\ngave %+v\nwant %q", script, got, text)
	}
}

// Refuses runs a script, which must fail.
func (b Box) Refuses(script string, args ...string) {
	b.t.Helper()
	if got := b.Sh(script, args...); got.Code == 0 || got.Code == 127 {
		b.t.Errorf("%s %v\ngave %+v\nwant a refusal", script, args, got)
	}
}

// begin starts a command and returns the function that waits for it.
func (b Box) begin(cmd tiers.Command) func() Outcome {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	process, err := b.Start(context.Background(), cmd)
	must(b.t, err)
	return func() Outcome {
		b.t.Helper()
		select {
		case <-process.Exited():
		case <-time.After(patience):
			b.t.Fatalf("%q did not end", cmd.Args)
		}
		exit, err := process.Wait()
		must(b.t, err)
		return Outcome{exit, stdout.String(), stderr.String()}
	}
}

// until polls the sandbox's usage until it satisfies done.
func (b Box) until(what string, done func(tiers.Usage) bool) tiers.Usage {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		usage, err := b.Usage()
		must(b.t, err)
		if done(usage) {
			return usage
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("never saw %s; last usage %+v", what, usage)
		}
	}
}
