package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/lazy"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/ids"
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
		if paths = []string{"/"}; !l.image.named() {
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
	if hostview.WithinAny([]string{"/proc", "/dev", "/sys"}, p) && !hostview.Within("/dev/shm", p) {
		return errors.New("belongs to the kernel")
	}
	above := l.over(p)
	if above != nil && above.kind == link { // such as /lib, which is /usr/lib
		resolved, err := filepath.EvalSymlinks(p)
		if err != nil || !hostview.WithinAny(hostview.SystemFolders, resolved) {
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

// hide covers the hidden folders and the host's sockets wherever a shared folder
// holds one. Connecting to a socket needs no write access to its mount.
func (l *layout) hide(hidden []string) {
	bases := []string{l.start}
	for _, e := range l.entries {
		if e.kind == writable || e.kind == snapshot {
			bases = append(bases, e.source)
		}
	}
	sockets := hostSockets(bases)
	var pins []entry
	for _, e := range slices.Clone(l.entries) {
		if !e.kind.fromHost() || e.inImage || e.source == "" {
			continue
		}
		for _, secret := range slices.Concat(hidden, sockets) {
			at := e.path + strings.TrimPrefix(secret, e.source)
			if !hostview.Within(e.source, secret) || l.over(at) != e {
				continue
			}
			isSocket := !slices.Contains(hidden, secret)
			l.add(entry{path: at, kind: blank, isFile: isSocket, forSocket: isSocket})
			// A job that renamed a folder on the way would move the secret out from
			// under the next job's cover, and the data directory from under sbx.
			for dir := path.Dir(at); e.kind == writable && len(dir) > len(e.path); dir = path.Dir(dir) {
				pins = append(pins, entry{path: dir, kind: pinned, forSocket: isSocket})
			}
		}
	}
	for _, pin := range pins {
		l.add(pin)
	}
}

// hostSockets lists the unix sockets that are bound to a path. The kernel keeps
// a relative one as it was given, so that is looked for in each of bases.
func hostSockets(bases []string) []string {
	table, _ := os.ReadFile("/proc/net/unix")
	names := map[string]bool{}
	for _, match := range socketLine().FindAllStringSubmatch(string(table), -1) {
		for _, base := range bases {
			if path.IsAbs(match[1]) {
				base = "/"
			}
			names[path.Join(base, match[1])] = true
		}
	}
	var sockets []string
	for name := range names {
		info, err := os.Stat(name)
		if errors.Is(err, fs.ErrPermission) { // a job may have closed its folder, for the next to open
			sockets = append(sockets, name)
		} else if err == nil && info.Mode()&fs.ModeSocket != 0 {
			if resolved, err := filepath.EvalSymlinks(name); err == nil {
				sockets = append(sockets, resolved)
			}
		}
	}
	return sockets
}

// socketLine matches seven fields and then a name that is not abstract.
var socketLine = lazy.Regexp(`(?m)^[0-9a-f]+:(?: +\S+){6} ([^@\n].*)$`)
