//go:build unix

package tool

import (
	"os/exec"
	"syscall"
)

// killAsGroup makes the end of a command's context end its children too.
func killAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
