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
)

const (
	// Hostname is that of every sandbox.
	Hostname         = "sandbox"
	defaultHome      = "/home/nobody"
	defaultWorkspace = "/workspace"
	providedFolder   = "/etc/sbx"
	graderFolder     = "/grader"
	// imageOrRoot, as a capability's user, picks whom Docker would.
	imageOrRoot = "image-or-root"
)

type kind int

// The first three are made in a folder. The others are mounts.
const (
	folder   kind = iota
	file          // holds content
	link          // points to content
	device        // source, a device file
	shared        // source, read-only
	snapshot      // source, read-only, through an overlay: sockets and pipes in it lead nowhere
	writable      // source, and writes reach the host
	blank         // covers what the host has there
	pinned        // a folder of a writable mount, mounted on itself so that it cannot be renamed
	inMemory      // an empty tmpfs
	private       // the scratch folder backing
	copied        // layer over source, of which one may be empty, and writes go to the scratch folder backing
)

func (k kind) isMount() bool  { return k >= device }
func (k kind) fromHost() bool { return k == shared || k == snapshot || k == writable || k == copied }

// An entry is one thing in a sandbox's file system.
type entry struct {
	path      string
	kind      kind
	source    string // with no links in it
	layer     string // the checkpoint's folder, with no links in it
	inner     string // the path as the job sees it; "" for what is a runtime's
	content   string
	backing   string
	isFile    bool // a mount of something other than a folder
	regular   bool // and that must be a regular file
	own       bool // show the job as the owner, which root must do for private folders
	forSocket bool // it keeps a job from a socket, which may be gone by now
	sealed    bool // a private or copied folder that the job cannot write
	common    bool // a private folder in which every user may write
	inImage   bool // its source is in the image
	isRoot    bool // of the job

	parent *entry // the innermost mount above it; nil for the template's root
	perJob bool   // it is, or lies beneath, something private to one sandbox
}

// takesEntries reports whether the entries in a mount are made in its backing. In any other they must be there.
func (e *entry) takesEntries() bool { return e.kind == private || e.inImage || e.layer != "" }

// A layout is the file system of all sandboxes with the same spec.
type layout struct {
	entries   []*entry // parents before children, once settled
	image     *image
	runtime   *Runtime // nil if the job is not nested in one
	ids       ids.Map
	user      User
	info      tiers.Info
	start     string
	sealed    bool // even private folders are read-only
	networked bool // it can reach other hosts

	workspace   *entry
	inWorkspace []string // the mounts of host paths there, relative to it

	denial  hostview.Denial
	lids    []lid    // in the order in which they are mounted
	points  []*entry // what must be made for them in the scratch space
	covered []string // their paths in the workspace, relative to it
}

func (b *Builder) newLayout(spec tiers.Spec, saved checkpoint) (l *layout, err error) {
	view, have, runtime := b.host.View.WithProgram(b.Extra.Program), b.id.Map, b.runtime
	config := spec.Capability.Filesystem
	l = &layout{ids: have, sealed: config.Mode == capability.NoFiles, networked: spec.Networked()}
	l.info = tiers.Info{Provided: providedFolder, Path: view.Path, Enforcement: []string{"namespaces", "seccomp"}}
	l.image = &image{Image: spec.Image, layer: saved.root}
	if saved.left {
		l.image.before = &image{Image: spec.Image, layer: saved.base}
	}
	user, workdir, home := l.image.describe(&l.info)
	named, otherwise := spec.Capability.User, "nobody"
	if named == imageOrRoot {
		named, otherwise = "", "root"
	}
	if l.user, err = lookUp(cmp.Or(named, user, otherwise), l.image.read("/etc/passwd"), l.image.read("/etc/group"), have); err != nil {
		if named == "" && l.image.named() {
			err = l.image.unusable("its "+err.Error(), "name another with the key user")
		}
		return nil, err
	}
	workdir = cmp.Or(spec.Capability.Workdir, workdir)

	var folders hostview.Folders
	if spec.Caller != nil {
		if folders, err = view.Folders(config, spec.Caller); err != nil {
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
	if err := l.addScratch(spec.Caller, cmp.Or(workdir, defaultWorkspace), home); err != nil {
		return nil, err
	}
	l.addAccounts()
	for name, content := range spec.Provided {
		l.addFile(path.Join(providedFolder, name), content)
	}
	if l.start = l.image.site(cmp.Or(folders.Start, l.info.Workspace)); l.image.named() && workdir != "" && !l.image.Unowned {
		l.start = l.image.site(workdir)
	}
	if l.over(l.start) == nil || !l.over(l.start).kind.fromHost() {
		l.add(entry{path: l.start, kind: folder})
	}
	if err := l.addGrants(view, spec); err != nil {
		return nil, err
	}
	if l.image.named() {
		l.layOnImage()
	}
	if saved.root != "" {
		l.layCheckpoint()
	}
	if err := l.image.fault(); err != nil {
		return nil, err
	}
	if root := l.at("/"); root != nil {
		root.isRoot = true
	}
	l.hide(view.Hidden)
	for _, e := range l.entries {
		e.inner = e.path
	}
	if err := l.restrict(spec.Capability, folders.Readable, &b.findings); err != nil {
		return nil, err
	}
	if runtime != nil {
		err = l.nest(runtime)
	}
	l.settle()
	return l, err
}

// addFile adds a file in place of any that the image has.
func (l *layout) addFile(p, content string) {
	l.add(entry{path: path.Join(l.image.real(path.Dir(p)), path.Base(p)), kind: file, content: content})
}

// add adds an entry unless its path is taken.
func (l *layout) add(e entry) {
	if l.at(e.path) == nil {
		l.entries = append(l.entries, &e)
	}
}

func (l *layout) at(path string) *entry {
	if i := slices.IndexFunc(l.entries, func(e *entry) bool { return e.path == path }); i >= 0 {
		return l.entries[i]
	}
	return nil
}

// over returns the innermost mount or link at or above a path.
func (l *layout) over(path string) (inner *entry) {
	for _, e := range l.entries {
		if (e.kind.isMount() || e.kind == link) && hostview.Within(e.path, path) && (inner == nil || len(e.path) > len(inner.path)) {
			inner = e
		}
	}
	return inner
}

func (l *layout) remove(drop func(*entry) bool) { l.entries = slices.DeleteFunc(l.entries, drop) }

func (l *layout) addSystem(view *hostview.View) {
	l.add(entry{path: "/proc", kind: folder})
	l.addDevices(nil)
	if l.image.named() {
		return
	}
	for _, p := range slices.Concat(hostview.SystemFolders, hostview.Etc(!l.sealed, l.networked)) {
		l.mirror(p)
	}
	l.addShares(view.Toolchains)
}

func (l *layout) addDevices(more []string) {
	for _, p := range slices.Concat(hostview.Devices, []string{"/dev/tty"}, more) { // a command has a session of its own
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
	replace := func(at, source string, k kind) {
		at = l.image.real(at)
		if above := l.over(at); above != nil && (above.kind == writable || above.kind == link) {
			return
		}
		info, err := os.Stat(source)
		l.remove(func(e *entry) bool { return hostview.Within(at, e.path) })
		l.add(entry{path: at, kind: k, source: source, isFile: err == nil && !info.IsDir(), own: true})
	}
	// A folder of the system is visible anyway, and must not become the job's own.
	if dir := folders.Readable; dir != "" && !hostview.WithinAny(hostview.SystemFolders, dir) {
		replace(dir, dir, snapshot)
	}
	for _, share := range folders.Writable {
		replace(share.Source, share.Source, writable)
		// Inside a host folder, the host's own links lead to the source.
		if above := l.over(path.Dir(share.Path)); above == nil || !above.kind.fromHost() {
			replace(share.Path, share.Source, writable)
		}
	}
}

// addScratch adds the private folders. Where the caller's own folder has one of
// their paths, the caller's wins and the private one moves or is left out.
func (l *layout) addScratch(caller *tiers.Caller, workdir, imageHome string) error {
	place := func(backing string, choices ...string) *entry {
		for _, p := range choices {
			p = l.image.site(p)
			if above := l.over(p); path.IsAbs(p) && l.at(p) == nil && (above == nil || above.kind == private) && !isKernelPath(p) {
				if above != nil && above == l.workspace { // where a mount would hide the job's files from the worker
					l.add(entry{path: p, kind: folder, own: true})
				}
				l.add(entry{path: p, kind: private, backing: backing, sealed: l.sealed})
				return l.at(p)
			}
		}
		return nil
	}

	workspaces, homes := []string{workdir}, []string{imageHome, l.user.home, defaultHome, "/sbx/home"}
	if l.user.UID == ids.Nobody { // whose home is a place such as /nonexistent
		homes[1] = ""
	}
	if caller != nil {
		workspaces = append(workspaces, "/sbx/workspace")
		if !l.image.named() || l.image.Unowned {
			homes = slices.Insert(homes, 0, caller.Home)
		}
	}
	if l.workspace = place(scratch.Workspace, workspaces...); l.workspace == nil {
		return &tiers.Refusal{
			Reason: fmt.Sprintf("workdir %s lies in a system folder or toolchain, which is read-only", workdir),
			Hint:   "choose a folder of its own, such as /workspace or /app",
		}
	}
	l.info.Workspace, l.info.Kept = l.workspace.path, []string{l.workspace.path}
	for _, temp := range []*entry{place(scratch.Temp, "/tmp"), place("var-tmp", "/var/tmp")} {
		if temp != nil {
			temp.common, l.info.Temp = true, cmp.Or(l.info.Temp, temp.path)
		}
	}
	if own := l.image.site(path.Clean(l.info.Env["TMPDIR"])); path.IsAbs(own) && (place("image-tmp", own) != nil || l.at(own) != nil && l.at(own).common) {
		l.at(own).common, l.info.Temp = true, own
	}
	for _, home := range homes {
		if home = l.image.site(path.Clean(home)); home == l.info.Workspace || place(scratch.Home, home) != nil {
			l.info.Home = home
			break
		}
	}
	l.info.Temp = cmp.Or(l.info.Temp, l.info.Home)
	l.add(entry{path: "/dev/shm", kind: private, backing: "shm", sealed: l.sealed, common: true})
	return nil
}

// isKernelPath reports whether a path is one that sbx itself must fill.
func isKernelPath(p string) bool {
	return p == "/" || p == "/etc" || hostview.WithinAny([]string{"/proc", "/dev", "/sys"}, p)
}

// settle puts parents before children and links them.
func (l *layout) settle() {
	slices.SortFunc(l.entries, func(a, b *entry) int { return cmp.Compare(a.path, b.path) })
	for _, e := range l.entries {
		if e.path != "/" {
			e.parent = l.over(path.Dir(e.path))
		}
		e.perJob = e.kind == inMemory || e.kind == private || e.kind == copied || e.parent != nil && e.parent.perJob
	}
}

func (l *layout) has(k kind) bool {
	return slices.ContainsFunc(l.entries, func(e *entry) bool { return e.kind == k })
}
