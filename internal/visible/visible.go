// Package visible lists what a sandbox without an image sees of its host. The tiers lay
// that out, and package decide answers questions about it.
package visible

import "strings"

// A job's own folders, unless its capability or its image names others.
const (
	Workspace = "/workspace"
	Home      = "/home/nobody"
)

var (
	// SystemFolders are visible, read-only, where the host has them.
	SystemFolders = strings.Fields("/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store")
	// KernelFolders are filled anew for each sandbox, so no grant or checkpoint has a say in them.
	KernelFolders = strings.Fields("/proc /dev /sys")
	// Devices are the host's device files that every sandbox may use.
	Devices = strings.Fields("/dev/null /dev/zero /dev/full /dev/random /dev/urandom")
	// TooWide are the folders that would give away the host's secrets, its sockets or the homes of all users.
	TooWide = strings.Fields("/ /etc /var /var/lib /home /run /run/user /dev")
)

// Host files that the landlock tier shows, where the others have their own. None names a process.
var (
	MachineFiles = strings.Fields("/proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /sys/devices/system/cpu")
	AccountFiles = strings.Fields("/etc/passwd /etc/group /etc/nsswitch.conf")
)

// The settings of git, pip, npm and Maven are left out because they can hold credentials.
const (
	etcToStart = `ld.so.cache ld-musl-* alternatives java java-* .java python python[23]* localtime
		ssl/openssl.cnf pki/tls/openssl.cnf crypto-policies`
	etcToWork = `ld.so.conf ld.so.conf.d os-release lsb-release debian_version timezone locale.alias
		mime.types protocols services shells magic inputrc terminfo fonts perl R texmf matplotlibrc ImageMagick-*
		maven/m2.conf maven/logging`
	etcToConnect = `ssl/certs ssl/cert.pem ca-certificates pki/tls/certs pki/tls/cert.pem pki/ca-trust pki/java`
)

// Etc returns patterns for what is visible in /etc, with wildcards in their first part only:
// all, or only what programs need to start and, if they have a network, to trust servers.
func Etc(all, networked bool) []string {
	patterns := etcToStart
	if all || networked {
		patterns += " " + etcToConnect
	}
	if all {
		patterns += " " + etcToWork
	}
	return strings.Fields(patterns)
}
