//go:build unix

package scratch

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
)

// deepest is more levels than any path can name. A tree that goes deeper cannot
// be measured in bounded descriptors, and counts as over its limit.
const deepest = 2048

// lockedPatience is how long folders may stay closed to the worker before it
// opens them to look inside. Jobs test permissions for a moment, and would see that.
const lockedPatience = time.Second

func (d *Dir) size(limit int64, live bool) int64 {
	w := walk{limit: limit, linked: map[uint64]bool{}}
	w.unlock = !live || !d.lockedSince.IsZero() && time.Since(d.lockedSince) > lockedPatience
	w.folder(unix.AT_FDCWD, d.Path, 0o700, 0)
	switch {
	case !w.sawLocked:
		d.lockedSince = time.Time{}
	case w.unlock || d.lockedSince.IsZero():
		d.lockedSince = time.Now()
	}
	return w.total
}

type walk struct {
	total, limit      int64
	linked            map[uint64]bool // inodes with several names that are counted
	unlock, sawLocked bool
}

func (w *walk) folder(parent int, name string, mode uint32, depth int) {
	if depth > deepest {
		w.total = w.limit + 1
		return
	}
	// A job must not hide files by locking the worker out. Root needs no leave.
	const enter = 0o500
	if mode&enter != enter && os.Geteuid() != 0 {
		if w.sawLocked = true; !w.unlock {
			return
		}
		chmodFolder(parent, name, mode|enter)
		defer func() {
			var st unix.Stat_t // unless the job has changed it meanwhile
			if unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && permissions(&st) == mode|enter {
				chmodFolder(parent, name, mode)
			}
		}()
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)

	buf := make([]byte, 4096)
	for w.total <= w.limit {
		n, err := unix.ReadDirent(fd, buf)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return
		}
		_, _, names := unix.ParseDirent(buf[:n], -1, nil)
		for _, entry := range names {
			w.entry(fd, entry, depth)
		}
	}
}

func (w *walk) entry(parent int, name string, depth int) {
	var st unix.Stat_t
	if unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	size := max(st.Blocks*512, tiers.SmallestFile)
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		w.folder(parent, name, permissions(&st), depth+1)
	} else if st.Nlink > 1 {
		if w.linked[st.Ino] {
			size = tiers.SmallestFile
		}
		w.linked[st.Ino] = true
	}
	w.total += size
}

func permissions(st *unix.Stat_t) uint32 {
	return uint32(st.Mode & 0o7777) //nolint:unconvert // it is 16 bits wide on macOS
}
