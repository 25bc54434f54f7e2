//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"

	"sbx/cmd/internal/embedded"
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
