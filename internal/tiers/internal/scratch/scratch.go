// Package scratch owns the throw-away folders of a sandbox: it fills, measures
// and removes them, and trusts nothing that a job left in them.
package scratch

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/disk"

	"sbx/internal/tiers"
)

// Names of the folders that every sandbox has.
const (
	Workspace = "workspace"
	Home      = "home"
	Temp      = "tmp"
)

// Grader names the folder that only a grader's sandbox has.
const Grader = "grader"

// Owner is the host user and group of a job that does not run as the worker's.
type Owner struct{ UID, GID int }

// Dir is the scratch space of one sandbox.
type Dir struct {
	// Path is a host folder that only the worker can list.
	Path  string
	Owner *Owner // nil if the job runs as the worker's user
	// Overlay is set if the workspace is laid over a folder of an image. It is that
	// mount, alone, and Remove closes it.
	Overlay *os.File
	// Mounted lists the host's mounts in the workspace, relative to it. The worker
	// sees only the empty mount points there: a file that it wrote would not reach
	// the job, and one that it read would not be the job's.
	Mounted []string
	// Covered lists the paths in the workspace that the job cannot use, "." for all.
	// Check, unless nil, says why a name may not be written.
	Covered []string
	Check   func(name string) error

	grading   bool  // WriteFile and Files are about the grader's folder
	inherited int64 // bytes that are not its own doing

	lockedSince time.Time // since when Size has met folders that it cannot enter
	ranFull     atomic.Bool

	mu        sync.Mutex
	workspace *os.Root
	folders   []string // those that Mkdir has made
}

// New makes the folder.
func New(path string, owner *Owner) (*Dir, error) {
	if err := MakeDir(path, 0o711); err != nil {
		return nil, err
	}
	return &Dir{Path: path, Owner: owner}, nil
}

// Size returns the disk space in use, and stops counting once it is past limit.
// live says that the job may be running. Calls must not overlap.
func (d *Dir) Size(limit int64, live bool) int64 {
	return max(d.size(limit+d.inherited, live)-d.inherited, 0)
}

// RanFull looks at the disk that holds the folder, and reports whether that is or
// has been out of space or inodes.
func (d *Dir) RanFull() bool {
	const leastBytes, leastInodes = 1 << 20, 16
	if now, err := disk.Usage(d.Path); err == nil && (now.Total > 0 && now.Free < leastBytes || now.InodesTotal > 0 && now.InodesFree < leastInodes) {
		d.ranFull.Store(true)
	}
	return d.ranFull.Load()
}

// MakeDir makes a folder with exactly the mode given, whatever the umask.
func MakeDir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// Join returns the host path of a name in the scratch space.
func (d *Dir) Join(name string) string { return filepath.Join(d.Path, name) }

// HostInfo describes a sandbox that sees these folders at their host paths.
func (d *Dir) HostInfo(path string) tiers.Info {
	info := tiers.Info{Workspace: d.Join(Workspace), Home: d.Join(Home), Temp: d.Join(Temp), Path: path, Kept: []string{d.Join(Workspace)}}
	if d.grading {
		info.Grader = d.Join(Grader)
	}
	return info
}

// Mkdir makes a folder that the job owns. No job may have run yet.
func (d *Dir) Mkdir(name string) error {
	if err := os.Mkdir(d.Join(name), 0o755); err != nil {
		return err
	}
	d.mu.Lock()
	d.folders = append(d.folders, name)
	d.mu.Unlock()
	return d.Give(d.Join(name))
}

// Give makes the job the owner of a host path.
func (d *Dir) Give(path string) error {
	if d.Owner == nil {
		return nil
	}
	return os.Lchown(path, d.Owner.UID, d.Owner.GID)
}

// Remove deletes the scratch space. The job's processes must be gone.
func (d *Dir) Remove() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.workspace != nil {
		_ = d.workspace.Close()
	}
	_ = d.Overlay.Close()            // nil just gives an error
	for _, name := range d.folders { // most are empty, and need no look
		if syscall.Rmdir(d.Join(name)) != nil {
			_ = RemoveAll(d.Join(name)) // it is tried again below
		}
	}
	if syscall.Rmdir(d.Path) == nil {
		return nil
	}
	return RemoveAll(d.Path)
}
