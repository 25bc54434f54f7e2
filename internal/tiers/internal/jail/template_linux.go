package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/tiers/internal/steps"
)

// A template keeps what its sandboxes need for their own mounts under /proc.
// Each sandbox's last step is to mount its own /proc on top, and a job has no
// way to unmount that. This spares each an unmount, which waits for every CPU.
const (
	stageHostProc = "/proc/host" // the kernel mounts a new proc only where one is in view
	stageScratch  = "/proc/scratch"
	stageBlank    = "/proc/blank"
	stageNull     = "/proc/null"
	stageRoot     = "/proc/root"
)

func stageOf(index int) string { return fmt.Sprint("/proc/", index) }

func layerStageOf(index int) string { return stageOf(index) + "-layer" }

// A template is a stub whose root is a layout, less its per-job entries.
type template struct {
	*layout
	stub  *launch.Stub
	dir   string // an empty host folder, on which its root is put together
	key   string // see templateKey
	users int    // guarded by the builder's mutex
}

func newTemplate(h *host.Host, id *identity, l *layout) (*template, error) {
	dir, err := h.NewFolder()
	if err != nil {
		return nil, err
	}
	t := &template{layout: l, dir: dir}
	if err = t.fork(h, id); err == nil {
		if err = t.makeSkeleton(); err == nil {
			err = t.mountAll(h, id)
		}
	}
	if err != nil {
		return nil, errors.Join(err, t.close())
	}
	return t, nil
}

func (t *template) close() error {
	if t.stub != nil {
		t.stub.Close()
	}
	return os.Remove(t.dir)
}

// makeSkeleton gives the stub a new root in memory, with the points to mount on,
// and has it enter that.
func (t *template) makeSkeleton() error {
	s := t.stub.Script()
	s.Call("make mounts private", unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
	s.Call("mount the new root", unix.SYS_MOUNT, "tmpfs", t.dir, "tmpfs", 0, "mode=755")
	// A shared folder that holds this one must not take along what is mounted there.
	s.Call("make the root unbindable", unix.SYS_MOUNT, 0, t.dir, 0, unix.MS_UNBINDABLE, 0)
	s.Call("enter the new root", unix.SYS_CHDIR, t.dir)
	s.Open("open the new root", unix.SYS_OPENAT, unix.AT_FDCWD, ".", unix.O_PATH|unix.O_CLOEXEC)
	root, err := t.stub.Fetch(s)
	if err != nil {
		return err
	}
	defer root.Close()

	extra := []*entry{{path: stageHostProc}, {path: stageScratch}, {path: stageBlank}, {path: stageNull, isFile: true}, {path: stageRoot}}
	if len(t.lids) > 0 {
		extra = append(extra, &entry{path: stageBareLids}, &entry{path: stageLids})
	}
	for i, e := range t.entries {
		if e.source != "" && (e.perJob || e.kind == snapshot) {
			extra = append(extra, &entry{path: stageOf(i), kind: shared, isFile: e.isFile})
		}
		if e.layer != "" {
			extra = append(extra, &entry{path: layerStageOf(i)})
		}
		if e.parent == nil {
			extra = append(extra, e)
		}
	}
	for _, e := range extra {
		if err := place(fmt.Sprint("/proc/self/fd/", root.Fd()), e.path, e, nil); err != nil {
			return err
		}
	}
	return nil
}

// place makes an entry, or the point to mount it on, at rel beneath a host
// folder that no job has touched. If made is set it is called on each new path.
func place(base, rel string, e *entry, made func(string) error) error {
	parts := strings.FieldsFunc(rel, func(r rune) bool { return r == '/' })
	for i := range parts {
		at := filepath.Join(base, filepath.Join(parts[:i+1]...))
		var err error
		switch last := i == len(parts)-1; {
		case last && e.kind == link:
			err = os.Symlink(e.content, at)
		case last && (e.kind == file || e.isFile):
			err = errors.Join(os.WriteFile(at, []byte(e.content), 0o644), os.Chmod(at, 0o644))
		default:
			if err = scratch.MakeDir(at, 0o755); errors.Is(err, fs.ErrExist) {
				if info, _ := os.Lstat(at); info != nil && info.IsDir() {
					continue
				}
			}
		}
		if err == nil && made != nil {
			err = made(at)
		}
		if err != nil {
			return fmt.Errorf("make %s in the sandbox: %w", e.path, err)
		}
	}
	return nil
}

// fork starts the stub. Root needs no user namespace to mount, and must do
// without one to idmap a mount.
func (t *template) fork(h *host.Host, id *identity) (err error) {
	if id.Map != ids.One {
		t.stub, err = h.Fork(unix.CLONE_NEWNS)
		return wrap("create a mount namespace", err)
	}
	if t.stub, err = h.Fork(unix.CLONE_NEWUSER | unix.CLONE_NEWNS); err != nil {
		return wrap("create a user namespace", err)
	}
	s := t.stub.Script()
	steps.MapSelf(s, "/proc", scratch.Owner{}, scratch.Owner{UID: os.Geteuid(), GID: os.Getegid()})
	return t.stub.Run(s)
}

func wrap(step string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	return nil
}

func (t *template) mountAll(h *host.Host, id *identity) error {
	// Until the pivot, a path in the sandbox is that path after a dot.
	s := t.stub.Script()
	steps.Bind(s, "/proc", "."+stageHostProc, unix.MS_REC)
	steps.Bind(s, h.ScratchRoot(), "."+stageScratch, 0)
	steps.Restrict(s, "."+stageScratch, steps.NoTricks)
	s.Call("mount an empty folder", unix.SYS_MOUNT, "tmpfs", "."+stageBlank, "tmpfs", unix.MS_RDONLY, "mode=755")
	if t.has(blank) { // each mount adds to what a sandbox must clone
		steps.Bind(s, "/dev/null", "."+stageNull, 0)
		steps.Restrict(s, "."+stageNull, steps.ReadOnly&^unix.MOUNT_ATTR_NODEV)
	}
	if err := t.stub.Run(s); err != nil {
		return err
	}
	points, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	for i, e := range t.entries {
		if err := t.mount(h, id, i, e, points); err != nil {
			return err
		}
	}
	if err := t.makeLids(); err != nil {
		return err
	}
	s = t.stub.Script()
	s.Call("make the root private", unix.SYS_MOUNT, 0, ".", 0, unix.MS_PRIVATE, 0)
	if steps.Seal(s, "."); t.runtime != nil {
		t.stageBareRoot(s)
	}
	steps.Pivot(s)
	return t.stub.Run(s)
}

// stageBareRoot adds the steps that copy the root, less its stages, for a jail to
// move to. A runtime could unmount the /proc that covers them.
func (t *template) stageBareRoot(s *launch.Script) {
	steps.Bind(s, ".", "."+stageRoot, 0)
	for _, e := range t.entries {
		if e.parent == nil && e.kind.isMount() && !e.perJob {
			steps.Bind(s, "."+e.path, "."+stageRoot+e.path, unix.MS_REC)
		}
	}
}

// mount mounts an entry in its place or, if sandboxes must do that, on its stage.
func (t *template) mount(h *host.Host, id *identity, index int, e *entry, points []*mountinfo.Info) error {
	stage, target := "."+stageOf(index), "."+e.path
	if e.perJob {
		target = stage
	}
	if e.layer != "" {
		if err := t.attach(h, id, &entry{kind: shared, source: e.layer}, "."+layerStageOf(index)); err != nil {
			return err
		}
	}
	// No layer of an overlay may hold another, as a toolchain with the cache in it would. A view of it does not.
	holdsLayer := e.layer != "" && hostview.Within(e.source, e.layer)
	s := t.stub.Script()
	switch {
	case e.kind == blank || e.kind == pinned:
		return t.cover(e)
	case e.source == "" || t.remakeKVM(id, e, target):
		return nil
	case e.kind != snapshot && !holdsLayer || hasMounts(points, e.source):
		return t.attach(h, id, e, target)
	}
	if err := t.attach(h, id, e, stage); err != nil {
		return err
	}
	// An overlay with no upper layer needs two lower ones.
	s.Call("overlay "+e.path, unix.SYS_MOUNT, "overlay", target, "overlay", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV,
		"lowerdir="+stage+":."+stageBlank)
	if t.stub.Run(s) == nil || e.perJob {
		return nil
	}
	return t.attach(h, id, e, target) // not every file system can be a layer
}

// attach mounts an entry's source, with all that is mounted beneath it.
func (t *template) attach(h *host.Host, id *identity, e *entry, target string) error {
	attributes := uint64(steps.ReadOnly)
	switch e.kind {
	case writable:
		attributes = steps.NoTricks
	case device:
		attributes &^= unix.MOUNT_ATTR_NODEV
	}
	from, info, err := t.open(e)
	if err != nil {
		return err
	}
	defer from.Close()
	try := func(shift *os.File) error {
		s := t.stub.Script()
		cloneTree(s, from, e.source, target, attributes, shift)
		return t.stub.Run(s)
	}
	if !e.own || id.Map == ids.One {
		return try(nil)
	}
	shift, err := id.shift(h, ownerOf(info), *id.owner(t.user.UID, t.user.GID), t.runtime != nil && t.runtime.Proxies)
	if err != nil {
		return err
	}
	if err = try(shift); err == nil {
		return nil
	}
	if e.kind == writable {
		return fmt.Errorf("the file system of %s has no idmapped mounts, so a job of root's could not write there; "+
			"run sbx as an ordinary user: %w", e.source, err)
	}
	return try(nil) // what all may read is still readable
}

// open opens an entry's source as it was checked. Since then, a job may have put
// a link or a socket in its place.
func (t *template) open(e *entry) (*os.File, fs.FileInfo, error) {
	from, err := openNoLinks(t.stub, e.source)
	if errors.Is(err, unix.ELOOP) {
		return nil, nil, fmt.Errorf("a link has replaced a part of %s", e.source)
	} else if err != nil {
		return nil, nil, err
	}
	info, err := from.Stat()
	if err == nil && (info.IsDir() == e.isFile || e.regular && !info.Mode().IsRegular()) {
		err = fmt.Errorf("another kind of file has replaced %s", e.source)
	}
	if err != nil {
		return nil, nil, errors.Join(err, from.Close())
	}
	return from, info, nil
}

// hasMounts reports whether anything is mounted beneath a folder. An overlay
// would leave that out.
func hasMounts(points []*mountinfo.Info, dir string) bool {
	return slices.ContainsFunc(points, func(m *mountinfo.Info) bool { return m.Mountpoint != dir && hostview.Within(dir, m.Mountpoint) })
}
