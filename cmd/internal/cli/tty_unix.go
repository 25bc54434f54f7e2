//go:build unix

package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"sbx/cmd/internal/embedded"
	"sbx/jobs"
)

// stayAwake keeps the terminal from suspending sbx, which would leave sandboxes
// running with nobody to watch their limits. Reading the terminal from the
// background then just ends the input.
func stayAwake() {
	signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	onSuspend(func() { say("sbx cannot be suspended while it watches sandboxes; Ctrl-C stops it") })
}

// suspendAside makes Ctrl-Z hand the broker over first. A suspended host would
// hold up every other command.
func suspendAside(member *embedded.Member) {
	onSuspend(func() {
		member.Aside(func() {
			resumed := make(chan os.Signal, 1)
			signal.Notify(resumed, syscall.SIGCONT)
			defer signal.Stop(resumed)
			if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
				<-resumed // the stop reaches this thread a moment later
			}
		})
	})
}

func onSuspend(handle func()) {
	suspend := make(chan os.Signal, 1)
	signal.Notify(suspend, syscall.SIGTSTP)
	go func() {
		for range suspend {
			handle()
		}
	}()
}

// onResize brings the terminal's size after each change, until ctx ends.
func onResize(ctx context.Context) <-chan jobs.Window {
	changed, sizes := make(chan os.Signal, 1), make(chan jobs.Window)
	signal.Notify(changed, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(changed)
		for ctx.Err() == nil {
			select {
			case <-changed:
				select {
				case sizes <- windowSize():
				case <-ctx.Done():
				}
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
