package layer

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/ids"
)

// ownerAttribute holds an Owner that the worker could not give to a file.
const ownerAttribute = "user.sbx.owner"

// own gives a file the ids that a sandbox will see as its owner's, so nothing in
// the cache is the host's root's. With only the worker's own id, the worker must
// be able to read all and change every folder.
func (t *Tree) own(at string, owner Owner, kind byte) error {
	mode := owner.Mode
	if t.IDs == ids.One {
		if mode |= 0o400; kind == tar.TypeDir {
			mode |= 0o700
		}
	} else {
		uid, _ := t.IDs.Host(owner.UID)
		gid, _ := t.IDs.Host(owner.GID)
		if err := os.Lchown(at, uid, gid); err != nil {
			return err
		}
	}
	if kind == tar.TypeSymlink {
		return nil
	}
	if t.IDs != ids.All { // where a file system has no attributes, a virtual machine finds all to be root's
		if _ = unix.Lremovexattr(at, ownerAttribute); owner != (Owner{Mode: mode}) {
			_ = unix.Lsetxattr(at, ownerAttribute, fmt.Append(nil, owner.UID, owner.GID, owner.Mode), 0)
		}
	}
	return unix.Chmod(at, mode)
}

// OwnerOf returns what the image says of a file in a Tree.
func OwnerOf(at string, info fs.FileInfo) Owner {
	st := info.Sys().(*syscall.Stat_t)
	owner := Owner{Mode: st.Mode & 0o7777}
	if st.Uid >= ids.Start && st.Uid < ids.Start+ids.Count && st.Gid >= ids.Start {
		owner.UID, owner.GID = int(st.Uid-ids.Start), int(st.Gid-ids.Start)
		return owner
	}
	var text [64]byte
	if n, err := unix.Lgetxattr(at, ownerAttribute, text[:]); err == nil {
		_, _ = fmt.Sscan(string(text[:n]), &owner.UID, &owner.GID, &owner.Mode) // it is our own
	}
	return owner
}
