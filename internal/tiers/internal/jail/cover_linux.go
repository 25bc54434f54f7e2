package jail

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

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
