package jail

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/visible"
)

// addGrants adds the private writable paths and the mounts that a capability asks for.
func (l *layout) addGrants(view *hostview.View, spec tiers.Spec) error {
	// A local command's writable paths are the host's, but an image is never written.
	config := spec.Capability.Filesystem
	if config.Mode == capability.ReadWrite && (spec.Caller == nil || l.image.named() && len(config.WritablePaths) == 0) {
		if err := l.addPrivateWrites(config.WritablePaths); err != nil {
			return err
		}
	}
	mounts, err := view.Mounts(spec)
	if err != nil {
		return err
	}
	return l.addMounts(mounts)
}

// addPrivateWrites makes a job's writable paths, or its whole root if it lists
// none, writable and private. It shows nothing more of the host.
func (l *layout) addPrivateWrites(paths []string) error {
	if len(paths) == 0 {
		if l.ids == ids.One && !l.image.named() {
			return &tiers.Refusal{
				Reason: "mode read_write with no writable_paths asks for a writable root, which needs a worker that runs as root",
				Hint:   "list the folders under filesystem_config.writable_paths; /workspace, /tmp and HOME are always writable",
			}
		}
		if paths = []string{"/"}; !l.image.named() || l.image.Unowned { // as is a guest's copy of the host's folders
			l.addAdministration()
		}
	}
	for _, p := range paths {
		if !path.IsAbs(p) {
			p = path.Join(l.info.Workspace, p)
		}
		if err := l.addPrivateWrite(l.image.site(path.Clean(p))); err != nil {
			return &tiers.Refusal{
				Reason: fmt.Sprintf("filesystem_config.writable_paths: %s %v", p, err),
				Hint:   "name a folder that exists on the worker, or one outside the system folders such as /data",
			}
		}
	}
	return nil
}

func (l *layout) addPrivateWrite(p string) error {
	if hostview.WithinAny(visible.KernelFolders, p) && !hostview.Within("/dev/shm", p) {
		return errors.New("belongs to the kernel")
	}
	above := l.over(p)
	if above != nil && above.kind == link { // such as /lib, which is /usr/lib
		resolved, err := filepath.EvalSymlinks(p)
		if err != nil || !hostview.WithinAny(visible.SystemFolders, resolved) {
			return errors.New("is not in the system folders")
		}
		p, above = resolved, l.over(resolved)
	}
	if p != "/" && !hostview.WithinAny(l.info.Kept, p) {
		l.info.Kept = append(l.info.Kept, p)
	}
	backing := fmt.Sprint("write-", len(l.entries))
	switch {
	case l.at(p) != nil && (l.at(p).kind == file || l.at(p).isFile), l.image.stat(p) != nil && !l.image.stat(p).IsDir():
		return errors.New("is a file")
	case above == nil, above.kind == shared && above.path != p && l.image.stat(p) != nil && !isDir(above.source+strings.TrimPrefix(p, above.path)):
		// The second is a folder that only the checkpoint has.
		l.add(entry{path: p, kind: private, backing: backing})
	case above.kind == private:
		l.add(entry{path: p, kind: folder, own: true})
	case above.kind == shared && above.path != p:
		// A link on the way could lead to a part of the host that is not shared.
		source := above.source + strings.TrimPrefix(p, above.path)
		if resolved, err := filepath.EvalSymlinks(source); err != nil || resolved != source || !isDir(source) {
			return fmt.Errorf("lies in the read-only %s and is not a folder there", above.path)
		}
		l.add(entry{path: p, kind: shared, source: source})
	}
	for i, e := range l.entries {
		if e.kind == shared && !e.isFile && hostview.Within(p, e.path) {
			e.kind, e.own, e.backing = copied, true, fmt.Sprint("copy-", i)
		}
	}
	return nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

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
	if isReserved(p) || !l.image.named() && hostview.WithinAny(visible.SystemFolders, p) {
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
