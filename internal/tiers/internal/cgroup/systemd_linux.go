package cgroup

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const systemdPatience = 5 * time.Second

// checkDelegated refuses a v2 group that systemd says it manages itself. Such a
// group may well be writable, but systemd stops its whole unit, worker included,
// when the kernel kills one job at its memory limit.
//
// It asks systemctl because a user's manager does not mark the groups that it
// delegates. Where nothing answers, as in a container, the group may be used.
func checkDelegated(own string) error {
	above, unit := filepath.Split(own)
	if kind := filepath.Ext(unit); kind != ".service" && kind != ".scope" {
		return nil
	}
	manager := "--system"
	if strings.Contains(above, ".service/") {
		manager = "--user"
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	answer, _ := exec.CommandContext(ctx, "systemctl", manager, "show", "--property=LoadState,Delegate", "--", unit).Output()
	if facts := strings.Fields(string(answer)); slices.Contains(facts, "LoadState=loaded") && slices.Contains(facts, "Delegate=no") {
		return fmt.Errorf("the systemd unit %s does not have Delegate=yes", unit)
	}
	return nil
}
