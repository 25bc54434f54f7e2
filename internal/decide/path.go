package decide

import (
	"path"
	"strings"

	"sbx/capability"
	"sbx/internal/match"
)

// DeniesPath returns the entry of denied_paths that matches a clean absolute path
// in a sandbox, or a folder above it. An entry that does not start with / or *
// matches at any depth.
func DeniesPath(c *capability.Capability, p string) (pattern string, _ bool) {
	for _, pattern := range c.Filesystem.DeniedPaths {
		glob := strings.TrimRight(pattern, "/")
		if !strings.HasPrefix(glob, "/") && !strings.HasPrefix(glob, "*") {
			glob = "*/" + strings.TrimPrefix(glob, "./")
		}
		for at := p; at != "/" && at != "."; at = path.Dir(at) {
			if match.Glob(glob, at) {
				return pattern, true
			}
		}
	}
	return "", false
}

// HidesDotFiles reports whether those in mounted host folders are out of reach.
func HidesDotFiles(c *capability.Capability) bool {
	return !allowed(c.Filesystem.AllowHidden)
}
