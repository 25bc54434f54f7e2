package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/layer"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/visible"
)

// A saving merges a sandbox's scratch space over its checkpoint, as its overlays do.
// The job may be changing the first, so each file there is opened through its
// folder and then asked what it is.
type saving struct {
	*template
	plan
	scratch *scratch.Dir
	folders []string // that are wanted
	out     *layer.Writer
}

// A site is a folder of the sandbox.
type site struct {
	path  string
	mount *entry   // that it lies in, or nil
	upper *os.File // in the scratch space, or nil
	below bool     // the checkpoint has it too
}

// save writes some folders of a sandbox of this template, as tiers.Saver does all.
func (t *template) save(ctx context.Context, dir *scratch.Dir, room int64, folders []string, archive io.Writer) error {
	s := &saving{t, newPlan(slices.Concat(t.entries, t.points)), dir, folders, layer.NewWriter(ctx, archive, room)}
	root := site{path: "/", mount: s.planned["/"], below: t.image.layer != ""}
	var err error
	if root.upper, _, err = s.backing(root.mount); err != nil {
		return err
	}
	defer root.upper.Close() // nil just gives an error
	if err := s.fill(root); err != nil {
		return err
	}
	return s.out.Close()
}

// backing opens the scratch folder of a mount, if the job or the worker can write there.
func (s *saving) backing(mount *entry) (*os.File, fs.FileInfo, error) {
	if mount == nil || mount.backing == "" || mount.sealed && mount != s.workspace {
		return nil, nil, nil
	}
	top, err := os.Open(s.scratch.Path)
	if err != nil {
		return nil, nil, err
	}
	defer top.Close()
	return s.open(top, mount.backing)
}

// fill writes what a folder holds. What only the checkpoint has comes first, so a file
// that is copied up meanwhile is written twice, and not missed.
func (s *saving) fill(at site) error {
	ways := s.ways[at.path]
	if at.below {
		below, err := os.Open(s.image.inLayer(at.path))
		if err != nil {
			return err
		}
		defer below.Close()
		err = eachName(below, func(name string) error {
			if ways[name] {
				return nil
			}
			if over, err := s.openAt(at.upper, name, unix.O_PATH); over != nil || err != nil {
				_ = over.Close()
				return err
			}
			return s.add(site{at.path, at.mount, nil, true}, name)
		})
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ways)) {
		if err := s.add(at, name); err != nil {
			return err
		}
	}
	return eachName(at.upper, func(name string) error {
		if ways[name] {
			return nil
		}
		return s.add(at, name)
	})
}

func eachName(dir *os.File, visit func(string) error) error {
	for dir != nil {
		names, err := dir.Readdirnames(64)
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) { // removed since it was opened
			break
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := visit(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// add writes one name of a folder.
func (s *saving) add(in site, name string) (err error) {
	at := site{path: path.Join(in.path, name), mount: in.mount}
	wanted := func(folder string) bool { return hostview.Within(folder, at.path) || hostview.Within(at.path, folder) }
	if hostview.WithinAny(visible.KernelFolders, at.path) || !slices.ContainsFunc(s.folders, wanted) {
		return nil
	}
	var now, saved fs.FileInfo
	e := s.planned[at.path]
	if e != nil && e.kind.isMount() {
		at.mount = e
		at.upper, now, err = s.backing(e)
	} else {
		at.upper, now, err = s.open(in.upper, name)
	}
	if err != nil {
		return fmt.Errorf("save %.200q: %w", at.path, err)
	}
	defer at.upper.Close()
	if in.below {
		saved, _ = os.Lstat(s.image.inLayer(at.path))
	}
	made := e != nil && (e.kind == file || e.kind == link)
	if made && in.upper != nil && (now == nil || layer.IsWhiteout(now)) {
		return s.out.Whiteout(at.path)
	}
	// A job that has put a file in the place of a folder has moved the mounts in that.
	if now != nil && !now.IsDir() && (made && e.isAsMade(at.upper, now) || s.leadsToScratch(at.path)) {
		at.upper, now = nil, nil
	}
	switch {
	case now != nil && now.IsDir(), now == nil && (saved != nil && saved.IsDir() || s.leadsToScratch(at.path)):
		return s.addFolder(at, now, saved)
	case now != nil && layer.IsWhiteout(now) && at.mount.source != "":
		return s.out.Whiteout(at.path)
	case now != nil && hasContent(now):
		return s.out.File(at.path, s.ownerInside(now), at.upper, now)
	case now != nil || saved == nil:
		return nil
	case layer.IsWhiteout(saved):
		return s.out.Whiteout(at.path)
	}
	flags := os.O_RDONLY
	if !saved.Mode().IsRegular() {
		flags = unix.O_PATH
	}
	file, err := os.OpenFile(s.image.inLayer(at.path), flags|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.out.File(at.path, layer.OwnerOf(file.Name(), saved), file, saved)
}

func hasContent(info fs.FileInfo) bool {
	return info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0
}

func (s *saving) leadsToScratch(p string) bool {
	for name := range s.ways[p] {
		if e := s.planned[path.Join(p, name)]; e != nil && e.backing != "" || s.leadsToScratch(path.Join(p, name)) {
			return true
		}
	}
	return false
}

// addFolder writes a folder, given what the scratch space and the checkpoint have there.
func (s *saving) addFolder(at site, now, saved fs.FileInfo) (err error) {
	fresh := false // the job has made it anew
	if now != nil && at.mount.kind == copied {
		if fresh, err = s.isOpaque(at.upper); err != nil {
			return err
		}
	}
	at.below = !fresh && saved != nil && saved.IsDir()
	opaque := fresh && at.mount.source != "" || saved != nil && (!saved.IsDir() || layer.IsOpaque(s.image.inLayer(at.path)))

	// A folder hides the owner and mode of the one below, so it must have them too.
	owner, modified := layer.Owner{Mode: 0o755}, time.Unix(0, 0)
	before := s.image.stat(at.path)
	if before != nil && before.IsDir() {
		owner, modified = layer.OwnerOf(s.image.locate(at.path), before), before.ModTime()
	}
	e := s.planned[at.path]
	if now != nil {
		was := owner
		owner, modified = s.ownerInside(now), now.ModTime()
		if s.ids == ids.One && before != nil && !fresh && (e == nil || e.backing == "") { // no job could give it away
			owner.UID, owner.GID = was.UID, was.GID
		}
	}
	isJobs := now != nil && (e == nil && s.ways[at.path] == nil || e != nil && e.backing != "" && e.source == "")
	return s.out.Folder(at.path, owner, modified, isJobs || saved != nil, func() error {
		if opaque {
			if err := s.out.Opaque(at.path); err != nil {
				return err
			}
		}
		return s.fill(at)
	})
}

func (s *saving) ownerInside(info fs.FileInfo) layer.Owner {
	st := info.Sys().(*syscall.Stat_t)
	if s.ids == ids.One {
		return layer.Owner{UID: s.user.UID, GID: s.user.GID, Mode: st.Mode}
	}
	return layer.Owner{UID: s.ids.Inside(int(st.Uid)), GID: s.ids.Inside(int(st.Gid)), Mode: st.Mode}
}

// isAsMade reports whether an open file is this entry as sbx made it.
func (e *entry) isAsMade(f *os.File, info fs.FileInfo) bool {
	switch {
	case e.kind == link:
		target, err := layer.Target(f)
		return err == nil && target == e.content
	case info.Mode() == 0o644 && info.Size() == int64(len(e.content)):
		text := make([]byte, len(e.content))
		_, err := f.ReadAt(text, 0)
		return err == nil && string(text) == e.content
	}
	return false
}

// open opens a folder or regular file for reading, and anything else as a path. It
// returns nil if there is nothing, or if the job is just changing what kind of thing.
func (s *saving) open(dir *os.File, name string) (*os.File, fs.FileInfo, error) {
	var first fs.FileInfo
	for flags := unix.O_PATH; ; flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY {
		f, err := s.openAt(dir, name, flags)
		if f == nil {
			return nil, nil, err
		}
		info, err := f.Stat()
		if err != nil || first != nil && first.Mode().Type() != info.Mode().Type() {
			return nil, nil, errors.Join(err, f.Close())
		}
		if first != nil || !info.IsDir() && !info.Mode().IsRegular() {
			return f, info, nil
		}
		first, _ = info, f.Close()
	}
}

// openAt follows no link, and returns nil if there is nothing or dir is nil. What a
// job has closed to a worker that is not root, the template opens: it has
// capabilities over the worker's files, and is out of the job's reach.
func (s *saving) openAt(dir *os.File, name string, flags int) (f *os.File, err error) {
	if dir == nil {
		return nil, nil
	}
	flags |= unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(int(dir.Fd()), name, flags, 0)
	if err == nil {
		return os.NewFile(uintptr(fd), name), nil
	} else if errors.Is(err, unix.EACCES) {
		script := s.stub.Script()
		script.Open("open it", unix.SYS_OPENAT, dir, name, flags)
		f, err = s.stub.Fetch(script)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) {
		return nil, nil
	}
	return f, err
}

func (s *saving) isOpaque(dir *os.File) (bool, error) {
	_, err := unix.Fgetxattr(int(dir.Fd()), layer.OpaqueAttribute, nil)
	if errors.Is(err, unix.EACCES) {
		script := s.stub.Script()
		script.Call("read a folder's attributes", unix.SYS_FGETXATTR, dir, layer.OpaqueAttribute, 0, 0)
		err = s.stub.Run(script)
	}
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.EOPNOTSUPP) {
		return false, nil
	}
	return err == nil, err
}
