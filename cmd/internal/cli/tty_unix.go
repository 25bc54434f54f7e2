//go:build unix

package cli

import (
	"os/signal"
	"syscall"
)

// readInBackground makes reading the terminal from the background an end of
// input. By default it would stop sbx, and leave the sandbox unwatched.
func readInBackground() { signal.Ignore(syscall.SIGTTIN) }
