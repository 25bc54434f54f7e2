package jail

import (
	"fmt"
	"strings"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
)

// addMounts adds filesystem_config.mounts, after all that they must keep clear of.
func (l *layout) addMounts(mounts []hostview.Mount) error {
	for _, m := range mounts {
		m.Path = l.image.site(m.Path)
		if obstacle := l.obstacle(m.Path); obstacle != "" {
			return &tiers.Refusal{
				Reason: fmt.Sprintf("filesystem_config.mounts: the path %s %s", m.Path, obstacle),
				Hint:   "choose a path that is not in use, such as /mnt/data or " + l.info.Workspace + "/data",
			}
		}
		e := entry{path: m.Path, kind: snapshot, source: m.Source, isFile: m.IsFile, regular: m.IsFile, own: true}
		if m.Writable {
			e.kind = writable
		} else if m.IsFile {
			e.kind = shared
		}
		l.add(e)
		if name, ok := strings.CutPrefix(m.Path, l.info.Workspace+"/"); ok {
			l.inWorkspace = append(l.inWorkspace, name)
		}
	}
	return nil
}

// obstacle says why nothing can be mounted at a path, or returns "". A mount
// point must be made in a folder of sbx's own, which no job has touched: in a
// host folder, a job could turn the way to it into a link.
func (l *layout) obstacle(p string) string {
	if isKernelPath(p) || !l.image.named() && hostview.WithinAny(hostview.SystemFolders, p) {
		return "belongs to the system"
	}
	for _, e := range l.entries {
		switch {
		case hostview.Within(p, e.path):
			return "would cover the sandbox's " + e.path
		case hostview.Within(e.path, p) && e.kind != private && e.kind != folder:
			return "lies in " + e.path + ", which is not a private folder of the sandbox"
		}
	}
	return ""
}
