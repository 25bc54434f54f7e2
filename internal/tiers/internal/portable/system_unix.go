//go:build unix

package portable

import (
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// killRest kills a command's process group and its known descendants.
func killRest(group int, descendants []int) {
	for _, pid := range append(descendants, -group) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}
