package jail

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/visible"
)

const (
	// Hostname is that of every sandbox.
	Hostname       = "sandbox"
	providedFolder = "/etc/sbx"
	graderFolder   = "/grader"
)

// newLayout works out the file system for a spec. The order matters: of two entries
// for one path the first stays, and each step goes by what the earlier ones have added.
func (b *Builder) newLayout(spec tiers.Spec, saved checkpoint) (l *layout, err error) {
	c, view := spec.Capability, b.host.View.WithProgram(b.Extra.Program)
	l = &layout{ids: b.id.Map, sealed: c.Filesystem.Mode == capability.NoFiles, networked: spec.Networked()}
	l.info = tiers.Info{Provided: providedFolder, Path: view.Path, Enforcement: []string{"namespaces", "seccomp"}}
	l.image = &image{Image: spec.Image, layer: saved.root}
	if saved.left {
		l.image.before = &image{Image: spec.Image, layer: saved.base}
	}
	user, workdir, home := l.image.describe(&l.info)
	workdir = cmp.Or(c.Workdir, workdir)
	if err := l.chooseUser(c.User, user); err != nil {
		return nil, err
	}
	var folders hostview.Folders
	if spec.Caller != nil {
		if folders, err = view.Folders(c.Filesystem, spec.Caller); err != nil {
			return nil, err
		}
		view = view.WithProgram(spec.Caller.Program)
	}

	l.addSystem(view)
	l.addExtra(b.Extra)
	l.addCaller(folders)
	if spec.Handover != nil { // at that very path, whatever link a job has left there
		l.add(entry{path: graderFolder, kind: private, backing: scratch.Grader})
		l.info.Grader = graderFolder
	}
	if err := l.addScratch(spec.Caller, cmp.Or(workdir, visible.Workspace), home); err != nil {
		return nil, err
	}
	l.addAccounts()
	for name, content := range spec.Provided {
		l.addFile(path.Join(providedFolder, name), content)
	}
	l.addStart(folders.Start, workdir)
	if err := l.addGrants(view, spec); err != nil {
		return nil, err
	}
	if err := l.layOnLowers(); err != nil {
		return nil, err
	}

	l.hide(view.Hidden)
	for _, e := range l.entries {
		e.inner = e.path
	}
	if err := l.planLids(c, folders.Readable, &b.findings); err != nil {
		return nil, err
	}
	if b.runtime != nil {
		err = l.nest(b.runtime)
	}
	l.settle()
	return l, err
}

// addStart decides where commands start. callers and workdir may be empty.
func (l *layout) addStart(callers, workdir string) {
	l.start = l.image.site(cmp.Or(callers, l.info.Workspace))
	if l.image.named() && workdir != "" && !l.image.Unowned {
		l.start = l.image.site(workdir)
	}
	if above := l.over(l.start); above == nil || !above.kind.fromHost() {
		l.add(entry{path: l.start, kind: folder})
	}
}

// layOnLowers puts the image and the checkpoint, if there are any, beneath the entries.
func (l *layout) layOnLowers() error {
	if l.image.named() {
		l.layOnImage()
	}
	if l.image.layer != "" {
		l.layCheckpoint()
	}
	if root := l.at("/"); root != nil {
		root.isRoot = true
	}
	return l.image.fault()
}

func (l *layout) addSystem(view *hostview.View) {
	l.add(entry{path: "/proc", kind: folder})
	l.addDevices(nil)
	if l.image.named() {
		return
	}
	for _, p := range slices.Concat(visible.SystemFolders, hostview.Etc(!l.sealed, l.networked)) {
		l.mirror(p)
	}
	l.addShares(view.Toolchains)
}

func (l *layout) addDevices(more []string) {
	for _, p := range slices.Concat(visible.Devices, []string{"/dev/tty"}, more) { // a command has a session of its own
		l.add(entry{path: p, kind: device, source: linkFree(p), isFile: true})
	}
	l.add(entry{path: "/dev/pts", kind: folder})
	l.add(entry{path: "/dev/ptmx", kind: link, content: "pts/ptmx"})
	l.add(entry{path: "/dev/fd", kind: link, content: "/proc/self/fd"})
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		l.add(entry{path: "/dev/" + name, kind: link, content: fmt.Sprint("/proc/self/fd/", fd)})
	}
}

func (l *layout) addShares(shares []hostview.Share) {
	for _, share := range shares {
		if info, err := os.Stat(share.Source); err == nil {
			l.add(entry{path: share.Path, kind: shared, source: share.Source, isFile: !info.IsDir(), own: share.Private()})
		}
	}
}

// linkFree follows the links in a path of the system's, which no job can change.
func linkFree(p string) string {
	resolved, _ := filepath.EvalSymlinks(p)
	return cmp.Or(resolved, p)
}

// mirror adds a system path as the host has it. Files are copied, which keeps
// the mount table that each sandbox must clone short.
func (l *layout) mirror(p string) {
	info, err := os.Lstat(p)
	switch {
	case err != nil:
	case info.IsDir():
		l.add(entry{path: p, kind: shared, source: linkFree(p)})
	case info.Mode()&fs.ModeSymlink != 0:
		if target, err := os.Readlink(p); err == nil {
			l.add(entry{path: p, kind: link, content: target})
		}
	case info.Mode().IsRegular() && info.Mode()&0o004 != 0:
		if content, err := os.ReadFile(p); err == nil {
			l.add(entry{path: p, kind: file, content: string(content)})
		}
	}
}

// addCaller adds the folders of a local command. Each replaces what was beneath it.
func (l *layout) addCaller(folders hostview.Folders) {
	reclaim := func(at, source string, k kind) {
		at = l.image.real(at)
		if above := l.over(at); above != nil && (above.kind == writable || above.kind == link) {
			return
		}
		info, err := os.Stat(source)
		l.remove(func(e *entry) bool { return hostview.Within(at, e.path) })
		l.add(entry{path: at, kind: k, source: source, isFile: err == nil && !info.IsDir(), own: true})
	}
	// A folder of the system is visible anyway, and must not become the job's own.
	if dir := folders.Readable; dir != "" && !hostview.WithinAny(visible.SystemFolders, dir) {
		reclaim(dir, dir, snapshot)
	}
	for _, share := range folders.Writable {
		reclaim(share.Source, share.Source, writable)
		// Inside a host folder, the host's own links lead to the source.
		if above := l.over(path.Dir(share.Path)); above == nil || !above.kind.fromHost() {
			reclaim(share.Path, share.Source, writable)
		}
	}
}

// addScratch adds the private folders. Where the caller's own folder has one of
// their paths, the caller's wins and the private one moves or is left out.
func (l *layout) addScratch(caller *tiers.Caller, workdir, imageHome string) error {
	// claim takes the first of some paths that is free.
	claim := func(backing string, choices ...string) *entry {
		for _, p := range choices {
			p = l.image.site(p)
			if above := l.over(p); path.IsAbs(p) && l.at(p) == nil && (above == nil || above.kind == private) && !isReserved(p) {
				if above != nil && above == l.workspace { // where a mount would hide the job's files from the worker
					l.add(entry{path: p, kind: folder, own: true})
				}
				l.add(entry{path: p, kind: private, backing: backing, sealed: l.sealed})
				return l.at(p)
			}
		}
		return nil
	}

	workspaces, homes := []string{workdir}, []string{imageHome, l.user.home, visible.Home, "/sbx/home"}
	if l.user.UID == ids.Nobody { // whose home is a place such as /nonexistent
		homes[1] = ""
	}
	if caller != nil {
		workspaces = append(workspaces, "/sbx/workspace")
		if !l.image.named() || l.image.Unowned {
			homes = slices.Insert(homes, 0, caller.Home)
		}
	}
	if l.workspace = claim(scratch.Workspace, workspaces...); l.workspace == nil {
		return &tiers.Refusal{
			Reason: fmt.Sprintf("workdir %s lies in a system folder or toolchain, which is read-only", workdir),
			Hint:   "choose a folder of its own, such as /workspace or /app",
		}
	}
	l.info.Workspace, l.info.Kept = l.workspace.path, []string{l.workspace.path}
	for _, temp := range []*entry{claim(scratch.Temp, "/tmp"), claim("var-tmp", "/var/tmp")} {
		if temp != nil {
			temp.common, l.info.Temp = true, cmp.Or(l.info.Temp, temp.path)
		}
	}
	if own := l.image.site(path.Clean(l.info.Env["TMPDIR"])); path.IsAbs(own) && (claim("image-tmp", own) != nil || l.at(own) != nil && l.at(own).common) {
		l.at(own).common, l.info.Temp = true, own
	}
	for _, home := range homes {
		if home = l.image.site(path.Clean(home)); home == l.info.Workspace || claim(scratch.Home, home) != nil {
			l.info.Home = home
			break
		}
	}
	l.info.Temp = cmp.Or(l.info.Temp, l.info.Home)
	l.add(entry{path: "/dev/shm", kind: private, backing: "shm", sealed: l.sealed, common: true})
	return nil
}

// isReserved reports whether a path is one that sbx itself must fill.
func isReserved(p string) bool {
	return p == "/" || p == "/etc" || hostview.WithinAny(visible.KernelFolders, p)
}
