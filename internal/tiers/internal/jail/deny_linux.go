package jail

import (
	"fmt"
	"path"
	"slices"
	"sync"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
)

const (
	// mostDenied bounds the mounts that each sandbox makes for denied and hidden paths.
	mostDenied = 3000
	// A folder whose path is longer is covered whole, as what is in it could not be named.
	longestWalked = 3000
	// mostFindings bounds the folders of which a builder remembers the walk.
	mostFindings = 4096
)

// findings remember the lids for folders that do not change. A nil one remembers nothing.
type findings struct {
	mu    sync.Mutex
	known map[string]func() []lid
}

// of returns what a walk finds, and does each walk once.
func (f *findings) of(key string, walk func() []lid) []lid {
	if f == nil {
		return walk()
	}
	f.mu.Lock()
	found := f.known[key]
	if found == nil {
		if f.known == nil || len(f.known) == mostFindings {
			f.known = map[string]func() []lid{}
		}
		found = sync.OnceValue(walk)
		f.known[key] = found
	}
	f.mu.Unlock()
	return found()
}

// A search finds what is denied or hidden in a layout.
type search struct {
	plan
	denial   hostview.Denial
	patterns []string
	dotted   []string // the folders whose dot files are hidden
	findings *findings
	found    []lid
}

// deny returns the lids for denied_paths and allow_hidden. callers is the folder of a local command.
func (l *layout) deny(p plan, c *capability.Capability, callers string, known *findings) ([]lid, error) {
	s := &search{plan: p, denial: hostview.NewDenial(c), patterns: c.Filesystem.DeniedPaths, findings: known}
	for _, e := range l.entries {
		if decide.HidesDotFiles(c) && (e.kind == snapshot || e.kind == writable) {
			s.dotted = append(s.dotted, e.path)
		}
	}
	if decide.HidesDotFiles(c) && callers != "" && !l.image.named() { // which has no mount if it is in a system folder
		s.dotted = append(s.dotted, callers)
	}
	if s.denial.Denies("/", true) {
		return nil, denialRefused("it denies everything", "name what the job may not have, or use mode none")
	}
	if err := s.checkKernelPaths(); err != nil {
		return nil, err
	}
	s.walk(p.root(), "/")
	for _, fixed := range s.denial.Fixed(l.info.Workspace) {
		if err := s.reserve(fixed); err != nil {
			return nil, err
		}
	}
	if len(s.found) > mostDenied {
		return nil, &tiers.Refusal{
			Reason: fmt.Sprintf("filesystem_config: denied_paths and allow_hidden match more than %d paths in the sandbox, such as %s", mostDenied, s.found[0].path),
			Hint:   "deny whole folders, or start a pattern with the folder that it is meant for, as in /data/*.pem",
		}
	}
	for _, found := range s.found {
		if found.path != l.start && hostview.Within(found.path, l.start) {
			return nil, denialRefused(fmt.Sprintf("it covers %s, and commands start in %s", found.path, l.start), "narrow the pattern, or start in another folder")
		}
	}
	return s.found, nil
}

func denialRefused(reason, hint string) error {
	return &tiers.Refusal{Reason: "filesystem_config.denied_paths: " + reason, Hint: hint}
}

const kernelHint = "remove the pattern: there a sandbox has only its own processes and harmless devices"

// checkKernelPaths refuses a pattern for what takes no lid.
func (s *search) checkKernelPaths() error {
	if s.denial.AimsAt("/proc") {
		return denialRefused("nothing in /proc can be denied", kernelHint)
	}
	for p := range s.planned {
		if takesNoLid(p) && s.denial.Names(path.Dir(p)) && s.denial.Denies(p, true) || p == "/proc" && s.denial.Denies(p, true) {
			return denialRefused(p+" cannot be denied", kernelHint)
		}
	}
	return nil
}

// takesNoLid reports whether a path is in what a runtime mounts after the lids are on.
func takesNoLid(p string) bool {
	return hostview.WithinAny([]string{"/proc", "/dev"}, p) && !hostview.Within("/dev/shm", p)
}

// walk finds the lids in a folder, which the job can also reach by the path shown.
func (s *search) walk(dir spot, shown string) {
	hides := hostview.WithinAny(s.dotted, dir.path)
	leads := slices.ContainsFunc(s.dotted, func(p string) bool { return hostview.Within(dir.path, p) })
	switch m := dir.mount; {
	case shown != "/" && !hides && !leads && !s.denial.Reaches(shown) || len(s.found) > mostDenied:
	// A link that a pattern names may lead to a folder that does change.
	case s.findings != nil && !hides && !leads && s.ways[dir.path] == nil && m != nil && m.kind != snapshot && m.kind != writable && !s.denial.Names(shown):
		key := fmt.Sprintf("%q %q %q %q %q", s.patterns, dir.path, shown, dir.layer, dir.base)
		s.found = append(s.found, s.findings.of(key, func() []lid {
			apart := &search{denial: s.denial}
			apart.visit(dir, shown, false)
			return apart.found
		})...)
	default:
		s.visit(dir, shown, hides)
	}
}

// visit covers the whole folder if the worker cannot look into it: a job might.
func (s *search) visit(dir spot, shown string, hides bool) {
	names, err := s.list(dir)
	if err != nil || len(dir.path) > longestWalked {
		s.found = append(s.found, lid{path: dir.path})
		return
	}
	for name, mayBeFolder := range names {
		as, hidden := path.Join(shown, name), hides && name[0] == '.'
		if !mayBeFolder && !hidden && !s.denial.Denies(as, false) {
			continue
		}
		at, err := s.look(dir, name)
		if err != nil {
			s.found = append(s.found, lid{path: dir.path})
			return
		}
		if !at.exists || takesNoLid(at.path) && at.path != "/dev" {
			continue
		}
		if hidden || at.path != "/dev" && s.denial.Denies(as, at.kind.IsDir()) {
			// Under any other folder, one that is denied by its name alone would still be.
			s.found = append(s.found, lid{path: at.path, isFile: !at.kind.IsDir(), pinned: !hidden && !s.denial.Denies("/\x00/"+name, true)})
		} else if at.kind.IsDir() {
			s.walk(at, as)
		}
		if at.isLink() && s.denial.Names(as) {
			s.follow(at, as)
		}
	}
}

// follow goes on in the folder to which a link leads.
func (s *search) follow(link spot, shown string) {
	switch to, _, err := s.resolve(link.path); {
	case err != nil:
		s.found = append(s.found, lid{path: link.path, isFile: true})
	case !to.kind.IsDir() || takesNoLid(to.path):
	case s.denial.Denies(shown, true):
		s.found = append(s.found, lid{path: to.path, pinned: true})
	default:
		s.walk(to, shown)
	}
}

// reserve covers a path at which there is nothing yet, if the job could make it.
func (s *search) reserve(p string) error {
	at, _, err := s.resolve(p)
	covered := func(found lid) bool { return hostview.Within(found.path, at.path) || hostview.Within(found.path, p) }
	switch m := at.mount; {
	case err != nil || at.exists || m == nil || slices.ContainsFunc(s.found, covered): // the walk has seen to the first two
	case m.kind == writable:
		return denialRefused(p+" is not there yet, and only something that exists can be covered in a writable host folder",
			"make it on the host first, or deny the folder above it")
	case m.backing != "" && !m.sealed:
		s.found = append(s.found, lid{path: at.path, missing: true, pinned: true})
	}
	return nil
}
