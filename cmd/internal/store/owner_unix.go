//go:build unix

package store

import (
	"fmt"
	"os"
	"syscall"

	"sbx/internal/input"
)

// checkOwner refuses another user's store. Root could open it, and would leave
// files in it that its owner cannot read.
func checkOwner(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); os.Geteuid() == 0 && owner != 0 {
		return input.WithHint(fmt.Errorf("the store %s belongs to user %d", dir, owner),
			"run sbx as that user, or name another data directory with --data-dir")
	}
	return nil
}
