package hostview

import (
	"path"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/decide"
)

// A Denial is filesystem_config.denied_paths, for a walk from the root down. The
// capability decides on each path; this says where to look, and spares most questions.
type Denial []pattern

type pattern struct {
	only   *capability.Capability // with no other pattern
	glob   string                 // for whole paths
	prefix string                 // up to the first wildcard
	needle string                 // what each match holds
}

// NewDenial returns that of a capability.
func NewDenial(c *capability.Capability) (d Denial) {
	for _, text := range c.Filesystem.DeniedPaths {
		p := pattern{only: &capability.Capability{}, glob: strings.TrimRight(text, "/")}
		p.only.Filesystem.DeniedPaths = []string{text}
		if !strings.HasPrefix(p.glob, "/") && !strings.HasPrefix(p.glob, "*") {
			p.glob = "*/" + strings.TrimPrefix(p.glob, "./")
		}
		p.prefix = p.glob[:strings.IndexAny(p.glob+"*", "*?[")]
		beforeSets, _, _ := strings.Cut(p.glob, "[")
		for run := range strings.FieldsFuncSeq(beforeSets, func(r rune) bool { return r == '*' || r == '?' }) {
			if len(run) > len(p.needle) {
				p.needle = run
			}
		}
		d = append(d, p)
	}
	return d
}

func (p pattern) denies(at string) bool {
	if !strings.HasPrefix(at, p.prefix) || !strings.Contains(at, p.needle) {
		return false
	}
	_, denied := decide.DeniesPath(p.only, at)
	return denied
}

// Denies reports whether a path is denied or, if it may be a folder, all that could be in it.
func (d Denial) Denies(at string, folder bool) bool {
	return slices.ContainsFunc(d, func(p pattern) bool {
		if folder && strings.HasSuffix(p.glob, "/*") {
			return p.denies(path.Join(at, "\x00")) // a name that only a wildcard matches
		}
		return p.denies(at)
	})
}

// Reaches reports whether something beneath a folder may be denied.
func (d Denial) Reaches(dir string) bool {
	return slices.ContainsFunc(d, func(p pattern) bool { return p.reaches(dir) })
}

func (p pattern) reaches(dir string) bool {
	return strings.HasPrefix(p.prefix, dir+"/") || p.prefix != p.glob && strings.HasPrefix(dir+"/", p.prefix)
}

// Names reports whether a pattern spells a path out, whole or as its first folders.
// At the top of the root, one that starts with a slash may do so by a wildcard.
func (d Denial) Names(at string) bool {
	return slices.ContainsFunc(d, func(p pattern) bool {
		return p.glob == at || strings.HasPrefix(p.prefix, at+"/") || path.Dir(at) == "/" && p.prefix != "" && p.reaches(at)
	})
}

// AimsAt reports whether a pattern starts with a folder's path.
func (d Denial) AimsAt(dir string) bool {
	return slices.ContainsFunc(d, func(p pattern) bool { return p.glob == dir || strings.HasPrefix(p.prefix, dir+"/") })
}

// Fixed lists the paths that are denied with no wildcard but a last /*. One that
// holds at any depth is listed as it is in the workspace.
func (d Denial) Fixed(workspace string) (paths []string) {
	for _, p := range d {
		fixed := strings.TrimSuffix(p.glob, "/*")
		if text := p.only.Filesystem.DeniedPaths[0]; text != "" && text[0] != '/' && text[0] != '*' {
			fixed = workspace + fixed[1:]
		}
		if !strings.ContainsAny(fixed, "*?[") && path.Clean(fixed) == fixed {
			paths = append(paths, fixed)
		}
	}
	return paths
}
