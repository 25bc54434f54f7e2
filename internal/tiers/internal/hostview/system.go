// Package hostview decides which parts of the host a sandbox sees: the system
// folders, an allowlist of /etc, the operator's toolchains and, for a local
// command, the caller's folders. The tiers differ only in how they show them.
package hostview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// SystemFolders are visible, read-only, where the host has them.
var SystemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"}

// KernelFolders are filled anew for each sandbox, so no grant or checkpoint has a say in them.
var KernelFolders = []string{"/proc", "/dev", "/sys"}

// Devices are the device files that every sandbox may use.
var Devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// Patterns in /etc, with wildcards in their first part only. The settings of git,
// pip, npm and Maven are left out because they can hold credentials.
const (
	etcToStart = `ld.so.cache ld-musl-* alternatives java java-* .java python python[23]* localtime
		ssl/openssl.cnf pki/tls/openssl.cnf crypto-policies`
	etcToWork = `ld.so.conf ld.so.conf.d os-release lsb-release debian_version timezone locale.alias
		mime.types protocols services shells magic inputrc terminfo fonts perl R texmf matplotlibrc ImageMagick-*
		maven/m2.conf maven/logging`
	etcToConnect = `ssl/certs ssl/cert.pem ca-certificates pki/tls/certs pki/tls/cert.pem pki/ca-trust pki/java`
)

// Etc lists the visible paths in /etc: all, or only those that programs need to
// start and, if they have a network, to trust servers.
func Etc(all, networked bool) []string {
	patterns := etcToStart
	if all || networked {
		patterns += " " + etcToConnect
	}
	if all {
		patterns += " " + etcToWork
	}
	var paths []string
	entries, _ := os.ReadDir("/etc") // once, where a glob would for each pattern
	for pattern := range strings.FieldsSeq(patterns) {
		first, rest, _ := strings.Cut(pattern, "/")
		for _, entry := range entries {
			if matched, _ := filepath.Match(first, entry.Name()); !matched {
				continue
			}
			path := filepath.Join("/etc", entry.Name(), rest)
			if _, err := os.Lstat(path); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(dir, path string) bool {
	return path == dir || dir == "/" || strings.HasPrefix(path, dir+string(filepath.Separator))
}

// WithinAny reports whether path is within one of dirs.
func WithinAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(dir, path) })
}

// tooWide reports whether sharing a folder would give away the host's secrets,
// its sockets, its kernel or the homes of all users.
func tooWide(dir string) bool {
	return slices.Contains([]string{"/", "/etc", "/var", "/var/lib", "/home", "/run", "/run/user", "/dev"}, dir) ||
		WithinAny([]string{"/proc", "/sys"}, dir)
}
