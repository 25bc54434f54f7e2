package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"sbx/internal/tiers"
)

// A Holder is a sandbox that sees its scratch space at the host's paths.
type Holder interface{ Scratch() *Dir }

// MakeGrader adds the folder of a grader's files, and turns WriteFile and Files to
// it. Other users cannot enter it, so a grader that is root can run a job's code as one.
func (d *Dir) MakeGrader() error {
	d.grading, d.Mounted, d.Covered, d.Check = true, nil, nil, nil
	if err := d.Mkdir(Grader); err != nil {
		return err
	}
	return os.Chmod(d.Join(Grader), 0o700)
}

// Furnish makes the folders that every sandbox has. It carries out a handover, unless
// that is nil, by moving the job's folders here.
func (d *Dir) Furnish(h *tiers.Handover) error {
	for _, name := range []string{Workspace, Home, Temp} {
		if err := d.Mkdir(name); err != nil {
			return err
		}
	}
	if h == nil {
		return nil
	}
	if err := d.MakeGrader(); err != nil || h.From == nil {
		return err
	}
	from, names := h.From.(Holder).Scratch(), []string{Workspace}
	if h.Whole() {
		names = append(names, Home, Temp)
	}
	for _, name := range names {
		info, err := os.Lstat(from.Join(name))
		if err != nil || !info.IsDir() { // nothing stops a job of the process tier
			continue
		}
		if err := errors.Join(os.Chmod(from.Join(name), info.Mode()|0o700), os.Remove(d.Join(name)), os.Rename(from.Join(name), d.Join(name))); err != nil {
			return err
		}
	}
	const unmeasurable = 1 << 50
	if d.inherited = d.size(unmeasurable, false); d.inherited > unmeasurable {
		return fmt.Errorf("%w: they are nested too deeply", tiers.ErrUnsavable)
	}
	if h.Whole() {
		return nil
	}
	return CutLinks(d.Join(Workspace), d.Join(Workspace))
}

// CutLinks removes the links in a folder that could lead a grader to its own files,
// such as an "answer" that points at the expected one. seenAt is the folder's path in
// the sandbox. No process may be using it.
func CutLinks(folder, seenAt string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return cutLinks(root, root, ".", seenAt)
}

func cutLinks(top, dir *os.Root, at, seenAt string) error {
	entries, err := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case err != nil:
		case entry.IsDir():
			err = within(dir, name, func(inner *os.Root) error { return cutLinks(top, inner, path.Join(at, name), seenAt) })
		case entry.Type()&fs.ModeSymlink != 0:
			var target string
			if target, err = dir.Readlink(name); err == nil && misleads(top, path.Join(at, name), target, seenAt) {
				err = dir.Remove(name)
			}
		}
	}
	return err
}

// within visits a folder, which is open to its owner meanwhile.
func within(dir *os.Root, name string, visit func(*os.Root) error) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	if info.Mode()&0o700 != 0o700 {
		if err := dir.Chmod(name, info.Mode()|0o700); err != nil {
			return err
		}
		defer dir.Chmod(name, info.Mode()) //nolint:errcheck // it has just worked
	}
	inner, err := dir.OpenRoot(name)
	if err != nil {
		return err
	}
	defer inner.Close()
	return visit(inner)
}

// Every way to the grader's folder has its name in it, or goes by a process's links to
// its folders and open files. Those are in /proc, and /dev has names for the latter.
var (
	waysToGrader = []string{Grader, "proc"}
	waysToFiles  = []string{"fd", "stdin", "stdout", "stderr"}
)

func hasPart(target string, names ...string) bool {
	return slices.ContainsFunc(strings.Split(target, "/"), func(part string) bool { return slices.Contains(names, part) })
}

// MayMislead judges a link in the folder seenAt as CutLinks does, for a caller that cannot
// look where it leads. It is the stricter of the two.
func MayMislead(target, seenAt string) bool {
	rest := strings.TrimPrefix(target, seenAt+"/")
	return hasPart(rest, waysToGrader...) || hasPart(rest, waysToFiles...)
}

// misleads judges a link. Where that leads now is little proof, since a grader may
// move it, or replace a folder on its way.
func misleads(top *os.Root, name, target, seenAt string) bool {
	rest, absolute := strings.CutPrefix(target, seenAt+"/")
	switch {
	case hasPart(rest, waysToGrader...):
		return true
	case !hasPart(rest, waysToFiles...):
		return false
	case hasPart(rest, "..") || path.IsAbs(rest):
		return true
	case !absolute:
		rest = path.Join(path.Dir(name), rest)
	}
	_, err := top.Lstat(rest)
	return err != nil
}
