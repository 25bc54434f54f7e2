package jail

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"sbx/internal/tiers/internal/layer"
	"sbx/internal/tiers/internal/scratch"
)

// workSuffix names the folder that an overlay needs beside its upper layer.
const workSuffix = ".work"

const modeBits = fs.ModePerm | fs.ModeSticky | fs.ModeSetgid

// fillScratch makes the folders that back a sandbox's private mounts, and what
// the layout has in them.
func (l *layout) fillScratch(id *identity, dir *scratch.Dir) error {
	for _, e := range l.entries {
		if e.backing != "" {
			if err := l.back(id, dir, e); err != nil {
				return err
			}
		}
		if e.parent != nil && e.parent.takesEntries() && !e.forSocket {
			if err := placeInParent(id, dir, e); err != nil {
				return err
			}
		}
	}
	return l.makePoints(id, dir)
}

// back makes the backing of a mount, and gives it its owner.
func (l *layout) back(id *identity, dir *scratch.Dir, e *entry) error {
	err := makeBacking(id, dir, e)
	if err == nil {
		err = l.keepOwner(dir, e)
	}
	if err == nil && e.isRoot && e.inImage {
		err = adopt(id, dir, e, dir.Join(e.backing))
	}
	return err
}

// placeInParent makes an entry, or the point to mount it on, in the backing of the mount above it.
func placeInParent(id *identity, dir *scratch.Dir, e *entry) error {
	backing, rel := dir.Join(e.parent.backing), strings.TrimPrefix(e.path, e.parent.path)
	switch err := place(backing, rel, e, func(at string) error { return adopt(id, dir, e.parent, at) }); {
	case err != nil:
		return err
	case e.kind == blank: // the overlay may not be able to look below it
		return layer.MakeOpaque(path.Join(backing, rel))
	case e.kind == folder && e.own:
		return dir.Give(path.Join(backing, rel))
	}
	return nil
}

// keepOwner leaves a folder that a job has left with its owner, if the grader is root.
// That may then run the job's code as the job's user.
func (l *layout) keepOwner(dir *scratch.Dir, e *entry) error {
	if l.image.before == nil || l.user.UID != 0 || dir.Owner == nil || !slices.Contains(l.info.Kept, e.inner) {
		return nil
	}
	if left, _ := l.image.saved(e.inner); left != nil && left.IsDir() {
		return os.Lchown(dir.Join(e.backing), ownerOf(left).UID, ownerOf(left).GID)
	}
	return nil
}

func makeBacking(id *identity, dir *scratch.Dir, e *entry) error {
	if e.backing == scratch.Grader {
		return dir.MakeGrader()
	}
	err := dir.Mkdir(e.backing)
	if e.kind == copied && err == nil {
		err = dir.Mkdir(e.backing + workSuffix)
	}
	if e.common && err == nil {
		err = os.Chmod(dir.Join(e.backing), fs.ModePerm|fs.ModeSticky)
		// The owner of a sticky folder may replace what other users keep there.
		if root := id.owner(0, 0); root != nil && err == nil {
			err = os.Lchown(dir.Join(e.backing), root.UID, root.GID)
		}
	} else if e.layer != "" && err == nil {
		var saved fs.FileInfo
		if saved, err = os.Lstat(e.layer); err == nil {
			err = os.Chmod(dir.Join(e.backing), saved.Mode()&modeBits|0o700)
		}
	}
	return err
}

// adopt sets the owner of what was just made in the backing of a mount. A folder
// there hides the owner and mode of the checkpoint's or the image's, so it takes them on.
func adopt(id *identity, dir *scratch.Dir, mount *entry, at string) error {
	rel, lower := strings.TrimPrefix(at, dir.Join(mount.backing)), mount.source
	if mount.layer != "" && rel != "" && isPlainFolder(mount.layer, rel) {
		lower = mount.layer
	} else if !mount.inImage || mount.own {
		return dir.Give(at)
	}
	below, err := os.Lstat(path.Join(lower, rel))
	if made, _ := os.Lstat(at); err != nil || made == nil || !made.IsDir() || lower == "" || !isPlainFolder(lower, rel) {
		if root := id.owner(0, 0); root != nil && mount.isRoot {
			return os.Lchown(at, root.UID, root.GID)
		}
		return dir.Give(at)
	}
	if owner := ownerOf(below); dir.Owner != nil {
		err = os.Lchown(at, owner.UID, owner.GID)
	}
	return errors.Join(err, os.Chmod(at, below.Mode()&modeBits))
}
