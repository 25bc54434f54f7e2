//go:build unix

package background

import "syscall"

// detached keeps the terminal's signals away.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
