//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// stayAwake keeps the terminal from suspending sbx, which would leave sandboxes
// running with nobody to watch their limits. Reading the terminal from the
// background then just ends the input.
func stayAwake() {
	signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	suspend := make(chan os.Signal, 1)
	signal.Notify(suspend, syscall.SIGTSTP)
	go func() {
		for range suspend {
			say("sbx cannot be suspended while it watches sandboxes; Ctrl-C stops it")
		}
	}()
}
