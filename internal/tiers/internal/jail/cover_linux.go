package jail

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/lazy"
	"sbx/internal/tiers/internal/hostview"
)

// hide covers the hidden folders and the host's sockets wherever a shared folder
// holds one. Connecting to a socket needs no write access to its mount.
func (l *layout) hide(hidden []string) {
	bases := []string{l.start}
	for _, e := range l.entries {
		if e.kind == writable || e.kind == snapshot {
			bases = append(bases, e.source)
		}
	}
	sockets := hostSockets(bases)
	var pins []entry
	for _, e := range slices.Clone(l.entries) {
		if !e.kind.fromHost() || e.inImage || e.source == "" {
			continue
		}
		for _, secret := range slices.Concat(hidden, sockets) {
			at := e.path + strings.TrimPrefix(secret, e.source)
			if !hostview.Within(e.source, secret) || l.over(at) != e {
				continue
			}
			isSocket := !slices.Contains(hidden, secret)
			l.add(entry{path: at, kind: blank, isFile: isSocket, forSocket: isSocket})
			// A job that renamed a folder on the way would move the secret out from
			// under the next job's cover, and the data directory from under sbx.
			for dir := path.Dir(at); e.kind == writable && len(dir) > len(e.path); dir = path.Dir(dir) {
				pins = append(pins, entry{path: dir, kind: pinned, forSocket: isSocket})
			}
		}
	}
	for _, pin := range pins {
		l.add(pin)
	}
}

// hostSockets lists the unix sockets that are bound to a path. The kernel keeps
// a relative one as it was given, so that is looked for in each of bases.
func hostSockets(bases []string) []string {
	table, _ := os.ReadFile("/proc/net/unix")
	names := map[string]bool{}
	for _, match := range socketLine().FindAllStringSubmatch(string(table), -1) {
		for _, base := range bases {
			if path.IsAbs(match[1]) {
				base = "/"
			}
			names[path.Join(base, match[1])] = true
		}
	}
	var sockets []string
	for name := range names {
		info, err := os.Stat(name)
		if errors.Is(err, fs.ErrPermission) { // a job may have closed its folder, for the next to open
			sockets = append(sockets, name)
		} else if err == nil && info.Mode()&fs.ModeSocket != 0 {
			if resolved, err := filepath.EvalSymlinks(name); err == nil {
				sockets = append(sockets, resolved)
			}
		}
	}
	return sockets
}

// socketLine matches seven fields and then a name that is not abstract.
var socketLine = lazy.Regexp(`(?m)^[0-9a-f]+:(?: +\S+){6} ([^@\n].*)$`)

// hostFolder returns the mount of the host's that a blank or pinned entry lies in.
func (e *entry) hostFolder() *entry {
	folder := e.parent
	for folder.kind == pinned {
		folder = folder.parent
	}
	return folder
}

// cover mounts a blank or pinned entry. Its place is in a host folder, so no link
// is followed on the way there. Sandboxes take it along with that folder, unless
// they lay an overlay on that.
func (t *template) cover(e *entry) error {
	folder, at := e.hostFolder(), "."+e.path
	if folder.kind == copied {
		return nil
	}
	if folder.perJob {
		at = "." + stageOf(slices.Index(t.entries, folder)) + strings.TrimPrefix(e.path, folder.path)
	}
	target, err := openNoLinks(t.stub, at)
	if err != nil {
		// This stub can enter whatever a job can.
		outOfReach := func(errno unix.Errno) bool { return errors.Is(err, errno) }
		if e.forSocket && slices.ContainsFunc([]unix.Errno{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES}, outOfReach) {
			return nil
		}
		return err
	}
	defer target.Close()
	info, err := target.Stat()
	if err != nil {
		return err
	}
	if e.forSocket && info.IsDir() == e.isFile { // something else has its name by now
		return nil
	}

	from, name := any(unix.AT_FDCWD), "."+stageBlank
	if e.kind == pinned {
		from, name = target, ""
	} else if e.isFile {
		name = "." + stageNull
	}
	s := t.stub.Script()
	tree := s.Call("make a cover for "+e.path, unix.SYS_OPEN_TREE, from, name, wholeTree|unix.AT_EMPTY_PATH)
	s.Call("cover "+e.path, unix.SYS_MOVE_MOUNT, tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	s.Try(unix.SYS_CLOSE, tree)
	if err = t.stub.Run(s); e.forSocket && errors.Is(err, unix.ENOENT) { // deleted since it was opened
		return nil
	}
	return err
}
