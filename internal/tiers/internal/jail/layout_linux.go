package jail

import (
	"cmp"
	"path"
	"slices"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/ids"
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
