package seccomp

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/internal/hostview"
	"sbx/tiers/internal/scratch"
)

const (
	hostname         = "sandbox"
	defaultHome      = "/home/nobody"
	defaultWorkspace = "/workspace"
	providedFolder   = "/etc/sbx"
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
	private       // the scratch folder backing
	copied        // source, and writes go to the scratch folder backing
)

func (k kind) isMount() bool  { return k >= device }
func (k kind) fromHost() bool { return k == shared || k == snapshot || k == writable || k == copied }

// An entry is one thing in a sandbox's file system.
type entry struct {
	path      string
	kind      kind
	source    string // with no links in it
	content   string
	backing   string
	isFile    bool // a mount of something other than a folder
	regular   bool // and that must be a regular file
	own       bool // show the job as the owner, which root must do for private folders
	forSocket bool // it keeps a job from a socket, which may be gone by now

	parent *entry // the innermost mount above it; nil for the template's root
	perJob bool   // it is, or lies beneath, something private to one sandbox
}

// A layout is the file system of all sandboxes with the same spec.
type layout struct {
	entries   []*entry // parents before children, once settled
	info      tiers.Info
	start     string
	sealed    bool // even private folders are read-only
	networked bool // it can reach other hosts

	inWorkspace []string // the mounts of host paths there, relative to it
}

func networked(spec tiers.Spec) bool {
	return len(spec.Capability.Egress)+len(spec.Capability.ModelProviders) > 0
}

func newLayout(view *hostview.View, spec tiers.Spec, manyIDs bool) (*layout, error) {
	config := spec.Capability.Filesystem
	l := &layout{sealed: config.Mode == capability.NoFiles, networked: networked(spec), info: tiers.Info{
		Workspace: cmp.Or(spec.Capability.Workdir, defaultWorkspace), Home: defaultHome, Temp: "/tmp", Provided: providedFolder, Path: view.Path,
		Enforcement: []string{"namespaces", "seccomp"},
	}}
	var folders hostview.Folders
	if spec.Caller != nil {
		var err error
		if folders, err = view.Folders(config, spec.Caller); err != nil {
			return nil, err
		}
		view = view.WithProgram(spec.Caller.Program)
	}
	l.addSystem(view)
	l.addCaller(folders)
	if err := l.addScratch(spec.Caller); err != nil {
		return nil, err
	}
	l.addAccounts()
	for name, content := range spec.Provided {
		l.add(entry{path: path.Join(providedFolder, name), kind: file, content: content})
	}
	l.start = cmp.Or(folders.Start, l.info.Workspace)
	if l.over(l.start) == nil || !l.over(l.start).kind.fromHost() {
		l.add(entry{path: l.start, kind: folder})
	}
	if spec.Caller == nil && config.Mode == capability.ReadWrite {
		if err := l.addPrivateWrites(config.WritablePaths, manyIDs); err != nil {
			return nil, err
		}
	}
	mounts, err := view.Mounts(spec)
	if err != nil {
		return nil, err
	}
	if err := l.addMounts(mounts); err != nil {
		return nil, err
	}
	l.hide(view.Hidden)
	l.settle()
	return l, nil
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
	for _, p := range slices.Concat(hostview.SystemFolders, hostview.Etc(!l.sealed, l.networked)) {
		l.mirror(p)
	}
	for _, p := range hostview.Devices {
		l.add(entry{path: p, kind: device, source: linkFree(p), isFile: true})
	}
	l.add(entry{path: "/dev/pts", kind: folder})
	l.add(entry{path: "/dev/ptmx", kind: link, content: "pts/ptmx"})
	l.add(entry{path: "/dev/fd", kind: link, content: "/proc/self/fd"})
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		l.add(entry{path: "/dev/" + name, kind: link, content: fmt.Sprint("/proc/self/fd/", fd)})
	}
	for _, share := range view.Toolchains {
		if info, err := os.Stat(share.Source); err == nil {
			const public = 0o005
			l.add(entry{path: share.Path, kind: shared, source: share.Source, isFile: !info.IsDir(), own: info.Mode()&public != public})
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
func (l *layout) addScratch(caller *tiers.Caller) error {
	free := func(p string) bool {
		above := l.over(p)
		return path.IsAbs(p) && l.at(p) == nil && (above == nil || above.kind == private) && !isKernelPath(p)
	}
	place := func(backing string, choices ...string) string {
		i := slices.IndexFunc(choices, free)
		if i < 0 {
			return ""
		}
		l.add(entry{path: choices[i], kind: private, backing: backing})
		return choices[i]
	}

	workspaces, homes := []string{l.info.Workspace}, []string{defaultHome, "/sbx/home"}
	if caller != nil {
		workspaces = append(workspaces, "/sbx/workspace")
		if home := path.Clean(caller.Home); home != "/tmp" {
			homes = slices.Insert(homes, 0, home)
		}
	}
	asked := l.info.Workspace
	if l.info.Workspace = place(scratch.Workspace, workspaces...); l.info.Workspace == "" {
		return &tiers.Refusal{
			Reason: fmt.Sprintf("workdir %s lies in a system folder or toolchain, which is read-only", asked),
			Hint:   "choose a folder of its own, such as /workspace or /app",
		}
	}
	l.info.Home = place(scratch.Home, homes...)
	tmp, varTmp := place(scratch.Temp, "/tmp"), place("var-tmp", "/var/tmp")
	l.info.Temp = cmp.Or(tmp, varTmp, l.info.Home)
	l.add(entry{path: "/dev/shm", kind: private, backing: "shm"})
	return nil
}

// isKernelPath reports whether a path is one that sbx itself must fill.
func isKernelPath(p string) bool {
	return p == "/" || p == "/etc" || hostview.WithinAny([]string{"/proc", "/dev", "/sys"}, p)
}

func (l *layout) addAccounts() {
	if l.sealed {
		return
	}
	home := l.info.Home
	if strings.ContainsAny(home, ":\n") {
		home = "/"
	}
	for name, content := range map[string]string{
		"passwd":        fmt.Sprintf("root:x:0:0:root:/root:/bin/sh\nnobody:x:%d:%d:nobody:%s:/bin/sh\n", nobody, nobody, home),
		"group":         fmt.Sprintf("root:x:0:\nnogroup:x:%d:\n", nobody),
		"hosts":         "127.0.0.1 localhost " + hostname + "\n::1 localhost ip6-localhost\n",
		"hostname":      hostname + "\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
		"resolv.conf":   "nameserver 127.0.0.1\n",
	} {
		l.add(entry{path: "/etc/" + name, kind: file, content: content})
	}
}

// settle puts parents before children and links them.
func (l *layout) settle() {
	slices.SortFunc(l.entries, func(a, b *entry) int { return cmp.Compare(a.path, b.path) })
	for _, e := range l.entries {
		if e.path != "/" {
			e.parent = l.over(path.Dir(e.path))
		}
		e.perJob = e.kind == private || e.kind == copied || e.parent != nil && e.parent.perJob
	}
}

func (l *layout) has(k kind) bool {
	return slices.ContainsFunc(l.entries, func(e *entry) bool { return e.kind == k })
}
