package jail

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/layer"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/tiers/internal/steps"
)

// What lids are made of. Root inside gets past any mode of a file that the worker
// can make. But an overlay also checks what its maker may do, and theirs has no such right.
const (
	stageBareLids = "/proc/bare-lids"
	stageLids     = "/proc/lids"

	fileLid, folderLid = "/file", "/folder"
	startLid           = "/start" // which can be entered, and no more
)

// A lid is a mount that makes every use of a path fail. Each sandbox mounts its own,
// last, so one holds even where the host has replaced the file since the walk.
type lid struct {
	path    string // with no links on the way; it may be one
	isFile  bool
	missing bool   // there is nothing yet
	pinned  bool   // the folders above it must keep their names
	shows   string // if set, it shows this path instead; a pin shows its own
}

// planLids works out the lids that a capability calls for. callers is the folder of a local command.
func (l *layout) planLids(c *capability.Capability, callers string, known *findings) (err error) {
	deniesPaths := len(c.Filesystem.DeniedPaths) > 0 || decide.HidesDotFiles(c)
	if !deniesPaths && !decide.RestrictsCommands(c) {
		return nil
	}
	p := newPlan(l.entries)
	var paths, commands []lid
	if deniesPaths {
		paths, err = l.deny(p, c, callers, known)
	}
	if decide.RestrictsCommands(c) && err == nil {
		commands, err = l.refuseCommands(p, c, paths)
	}
	if err != nil {
		return err
	}
	l.denial, paths = hostview.NewDenial(c), outermost(paths)
	pins := map[string]bool{}
	for _, over := range paths {
		in := l.over(path.Dir(over.path))
		if hostview.Within(over.path, l.info.Workspace) {
			l.covered = append(l.covered, ".")
		} else if name, ok := strings.CutPrefix(over.path, l.info.Workspace+"/"); ok {
			l.covered = append(l.covered, name)
		}
		// The worker reads the workspace without its mounts, and follows the job's links there.
		if over.missing || in == l.workspace && p.planned[over.path] == nil {
			l.points = append(l.points, &entry{path: over.path, inner: over.path, kind: blank, isFile: over.isFile, parent: in})
		}
		// An overlay does not rename a folder of a lower layer.
		if over.pinned && in != nil && (over.missing || in.kind == writable || in.kind == pinned || in.kind == private) {
			for dir := path.Dir(over.path); len(dir) > len(in.path); dir = path.Dir(dir) {
				pins[dir] = true
			}
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(pins)) {
		l.lids = append(l.lids, lid{path: dir, shows: dir})
	}
	l.lids = append(l.lids, slices.DeleteFunc(slices.Clone(commands), func(over lid) bool { return over.shows == "" })...)
	l.lids = append(l.lids, outermost(append(paths, slices.DeleteFunc(commands, func(over lid) bool { return over.shows != "" })...))...)
	return nil
}

// outermost drops the lids that others cover.
func outermost(lids []lid) []lid {
	slices.SortFunc(lids, func(a, b lid) int { return cmp.Compare(a.path+"/", b.path+"/") })
	var kept []lid
	for _, over := range lids {
		if len(kept) == 0 || !hostview.Within(kept[len(kept)-1].path, over.path) {
			kept = append(kept, over)
		}
	}
	return kept
}

// isCovered reports whether a path lies beneath a lid.
func (l *layout) isCovered(p string) bool {
	return slices.ContainsFunc(l.lids, func(over lid) bool { return over.shows == "" && over.path != p && hostview.Within(over.path, p) })
}

// checkWrite refuses a name in the workspace that the job could not use.
func (l *layout) checkWrite(name string) error {
	at := path.Join(l.info.Workspace, name)
	if !l.denial.Denies(at, false) && !slices.ContainsFunc(l.covered, func(p string) bool { return hostview.Within(path.Join(l.info.Workspace, p), at) }) {
		return nil
	}
	return &tiers.Refusal{Reason: "filesystem_config.denied_paths denies " + at, Hint: "give the file another name, or narrow the pattern"}
}

// makePoints makes what lids are mounted on in a sandbox's scratch space. Each hides what lies below.
func (l *layout) makePoints(id *identity, dir *scratch.Dir) error {
	for _, e := range l.points {
		backing, rel := dir.Join(e.parent.backing), strings.TrimPrefix(e.inner, e.parent.inner)
		err := place(backing, rel, e, func(at string) error { return adopt(id, dir, e.parent, at) })
		if !e.isFile && e.parent.kind == copied && err == nil {
			err = layer.MakeOpaque(path.Join(backing, rel))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeLids makes the lids in a template that is still being built.
func (t *template) makeLids() error {
	if len(t.lids) == 0 {
		return nil
	}
	maker, err := t.stub.Fork(0)
	if err != nil {
		return err
	}
	defer maker.Close()
	const bare = "." + stageBareLids
	s := maker.Script()
	s.Call("set the umask", unix.SYS_UMASK, 0)
	s.Call("mount a folder for lids", unix.SYS_MOUNT, "tmpfs", bare, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	s.Call("make a lid", unix.SYS_MKNODAT, unix.AT_FDCWD, bare+fileLid, unix.S_IFREG, 0)
	s.Call("make a lid", unix.SYS_MKDIRAT, unix.AT_FDCWD, bare+folderLid, 0)
	s.Call("make a lid", unix.SYS_MKDIRAT, unix.AT_FDCWD, bare+startLid, 0o111)
	steps.DropCapabilities(s, 1<<unix.CAP_SYS_ADMIN)
	s.Call("overlay the lids", unix.SYS_MOUNT, "overlay", "."+stageLids, "overlay", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC,
		"lowerdir="+bare+":."+stageBlank)
	return maker.Run(s)
}

// putLids has an init, which has made its other mounts beneath root, mount the lids.
func (l *layout) putLids(stub *launch.Stub, root string) error {
	const atOnce = 512
	outer := func(p string) string { return root + l.outer(p) }
	how := launch.Words(unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0, unix.RESOLVE_NO_SYMLINKS)
	for lids := slices.Clone(l.lids); len(lids) > 0; {
		s, some, lidOf := stub.Script(), lids[:min(atOnce, len(lids))], map[string]int{}
		for i, over := range some {
			step, source := fmt.Sprintf("cover %s (%d)", over.path, i), stageLids+folderLid
			switch {
			case over.shows != "":
				source = outer(over.shows)
			case over.isFile:
				source = stageLids + fileLid
			case over.path == l.start:
				source = stageLids + startLid
			}
			lidOf[step] = i
			target := s.Call(step, unix.SYS_OPENAT2, unix.AT_FDCWD, outer(over.path), how, len(how))
			from := s.Call("open the lid for "+over.path, unix.SYS_OPENAT2, unix.AT_FDCWD, source, how, len(how))
			tree := s.Call(step, unix.SYS_OPEN_TREE, from, "", wholeTree|unix.AT_EMPTY_PATH)
			s.Call(step, unix.SYS_MOVE_MOUNT, tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
			for _, fd := range []launch.Value{target, from, tree} {
				s.Try(unix.SYS_CLOSE, fd)
			}
		}
		err, failed := stub.Run(s), new(launch.StepError)
		if err == nil {
			lids = lids[len(some):]
			continue
		}
		_ = errors.As(err, &failed) // else it names no step
		switch i, ofTarget := lidOf[failed.Step]; {
		case !ofTarget:
			return err
		case failed.Errno == unix.ENOENT, failed.Errno == unix.EACCES && lids[i].shows != "":
			lids = lids[i+1:] // it has gone since the walk, or a lid that comes later closes its folder
		case failed.Errno == unix.EACCES && path.Dir(lids[i].path) != "/":
			// An owner may enter a folder that init cannot, if its group has no id here.
			lids = lids[i:]
			lids[0] = lid{path: path.Dir(lids[0].path)}
		default:
			return err
		}
	}
	return nil
}
