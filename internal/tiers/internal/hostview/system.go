// Package hostview decides which parts of the host a sandbox sees: the system
// folders, an allowlist of /etc, the operator's toolchains and, for a local
// command, the caller's folders. The tiers differ only in how they show them.
package hostview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/visible"
)

// Etc lists the paths in /etc that visible.Etc stands for.
func Etc(all, networked bool) []string {
	var paths []string
	entries, _ := os.ReadDir("/etc") // once, where a glob would for each pattern
	for _, pattern := range visible.Etc(all, networked) {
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
	return slices.Contains(visible.TooWide, dir) || WithinAny([]string{"/proc", "/sys"}, dir)
}
