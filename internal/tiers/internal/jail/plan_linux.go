package jail

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"sbx/internal/tiers/internal/layer"
)

// A plan indexes entries by the paths at which the job sees them.
type plan struct {
	planned map[string]*entry
	ways    map[string]map[string]bool // the names in each folder that lead to those
}

func newPlan(entries []*entry) plan {
	p := plan{map[string]*entry{}, map[string]map[string]bool{}}
	for _, e := range entries {
		if e.inner == "" {
			continue
		}
		p.planned[e.inner] = e
		for at := e.inner; at != "/"; at = path.Dir(at) {
			if p.ways[path.Dir(at)] == nil {
				p.ways[path.Dir(at)] = map[string]bool{}
			}
			p.ways[path.Dir(at)][path.Base(at)] = true
		}
	}
	return p
}

// A spot is a path without links as a new sandbox has it, worked out from outside.
type spot struct {
	path        string
	mount       *entry // at or above it; nil in the skeleton
	layer, base string // the host paths of what the checkpoint and the mount's source have there
	exists      bool
	kind        fs.FileMode
	target      string // of a link
}

func (s spot) isLink() bool { return s.kind&fs.ModeSymlink != 0 }

func mountSpot(e *entry) spot {
	if e.isFile {
		return spot{path: e.inner, mount: e, exists: true}
	}
	return spot{path: e.inner, mount: e, layer: e.layer, base: e.source, exists: true, kind: fs.ModeDir}
}

func (p plan) root() spot {
	if e := p.planned["/"]; e != nil {
		return mountSpot(e)
	}
	return spot{path: "/", exists: true, kind: fs.ModeDir}
}

// look returns a name in a folder. An error means that the worker cannot tell.
func (p plan) look(in spot, name string) (spot, error) {
	s := spot{path: path.Join(in.path, name), mount: in.mount}
	e := p.planned[s.path]
	if e != nil && e.kind.isMount() && e.kind != pinned {
		return mountSpot(e), nil
	}
	for _, dir := range []string{in.layer, in.base} {
		if dir == "" {
			continue
		}
		at := path.Join(dir, name)
		info, err := os.Lstat(at)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return s, err
		}
		if dir == in.layer && layer.IsWhiteout(info) || s.exists && !info.IsDir() {
			break
		}
		if s.exists, s.kind = true, info.Mode().Type(); s.isLink() {
			if s.target, err = os.Readlink(at); err != nil {
				return s, err
			}
		}
		if !info.IsDir() {
			break
		} else if dir == in.base {
			s.base = at
		} else if s.layer = at; layer.IsOpaque(at) {
			break
		}
	}
	switch {
	case in.mount != nil && !in.mount.takesEntries():
	case e != nil && e.kind == link:
		s = spot{path: s.path, mount: s.mount, exists: true, kind: fs.ModeSymlink, target: e.content}
	case e != nil && e.kind == file:
		s = spot{path: s.path, mount: s.mount, exists: true}
	case e != nil || p.ways[s.path] != nil:
		s.exists, s.kind = true, fs.ModeDir
	}
	return s, nil
}

// list returns the names that a folder may have, and which of them may be or lead to folders.
func (p plan) list(dir spot) (map[string]bool, error) {
	names := map[string]bool{}
	for name := range p.ways[dir.path] {
		names[name] = true
	}
	for _, at := range []string{dir.layer, dir.base} {
		if at == "" {
			continue
		}
		entries, err := os.ReadDir(at)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, e := range entries {
			names[e.Name()] = names[e.Name()] || e.Type()&(fs.ModeDir|fs.ModeSymlink) != 0
		}
	}
	return names, nil
}

// resolve follows a path as the job would, and also returns the links on the way.
// If the path leads nowhere, the spot does not exist, and has a mount only if the
// path could be made.
func (p plan) resolve(to string) (_ spot, links []string, _ error) {
	const mostLinks = 40
	trail := []spot{p.root()}
	for rest := strings.Split(to, "/"); len(rest) > 0; {
		name, at := rest[0], trail[len(trail)-1]
		rest = rest[1:]
		switch {
		case name == "" || name == ".":
			continue
		case !at.kind.IsDir() || len(links) > mostLinks:
			return spot{}, links, nil
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
			continue
		}
		next, err := p.look(at, name)
		switch {
		case err != nil:
			return at, links, err
		case !next.exists:
			whole := path.Join(next.path, path.Join(rest...))
			if whole != next.path && !strings.HasPrefix(whole, next.path+"/") {
				return spot{}, links, nil
			}
			return spot{path: whole, mount: next.mount}, links, nil
		case !next.isLink():
			trail = append(trail, next)
			continue
		case path.IsAbs(next.target):
			trail = trail[:1]
		}
		links, rest = append(links, next.path), append(strings.Split(next.target, "/"), rest...)
	}
	return trail[len(trail)-1], links, nil
}
