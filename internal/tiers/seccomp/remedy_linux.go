package seccomp

import (
	"os"
	"strings"
)

// Remedy says what would make the tier work on this machine, going by the
// settings that commonly stop it.
func Remedy() string {
	is := func(path, value string) bool {
		text, _ := os.ReadFile(path)
		return strings.TrimSpace(string(text)) == value
	}
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	switch {
	case exists("/.dockerenv") || exists("/run/.containerenv"):
		return "start the container with: --cap-add SYS_ADMIN --security-opt seccomp=unconfined " +
			"--security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	case is("/proc/sys/user/max_user_namespaces", "0"):
		return "sudo sysctl -w user.max_user_namespaces=16384"
	case is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"):
		return "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0   # or, for sbx alone, load deploy/apparmor/sbx"
	case is("/proc/sys/kernel/unprivileged_userns_clone", "0"):
		return "sudo sysctl -w kernel.unprivileged_userns_clone=1"
	}
	return "use Linux 5.14 or later with user namespaces allowed"
}
