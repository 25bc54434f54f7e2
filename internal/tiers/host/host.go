// Package host holds what the tiers of one worker share on its machine: a
// folder for scratch space, cgroups, the launcher and the view of the host's
// toolchains. It also clears away what a killed worker left.
package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/scratch"
)

// DefaultCacheMB is room for a few large images.
const DefaultCacheMB = 20 << 10

// Config describes the machine to the tiers.
type Config struct {
	// DataDir is the data directory of sbx. Scratch space goes into its folder
	// "run", and no sandbox sees any of it.
	DataDir string
	// Hidden names more folders that no sandbox may see.
	Hidden []string
	// Path and Home are the operator's PATH and home folder.
	Path, Home string
	// CacheMB caps the images and disks that are kept in its folder "cache". Zero means DefaultCacheMB.
	CacheMB int64
	// NoCgroups enforces limits by polling even where cgroups could be used.
	NoCgroups bool
}

// Host is an open machine. Its fields and most methods are for tiers only.
type Host struct {
	View *hostview.View
	// DataDir has no links in it.
	DataDir string
	system

	path string // the operator's
	dir  string
	lock *flock.Flock
	next atomic.Int64
}

// Open sweeps up after dead workers and claims a folder for this one.
func Open(config Config) (*Host, error) {
	runs := filepath.Join(config.DataDir, "run")
	if err := os.MkdirAll(runs, 0o700); err != nil {
		return nil, err
	}
	runs, err := filepath.EvalSymlinks(runs)
	if err != nil {
		return nil, err
	}
	sweep(config.DataDir)

	h := &Host{path: config.Path}
	if h.DataDir, err = filepath.EvalSymlinks(config.DataDir); err != nil {
		return nil, err
	}
	config.DataDir = h.DataDir
	if err := h.claim(runs); err != nil {
		return nil, err
	}
	if err := errors.Join(scratch.MakeDir(h.dir, 0o700), scratch.MakeDir(h.ScratchRoot(), 0o711)); err != nil {
		return nil, errors.Join(err, release(h.dir, h.lock))
	}
	h.openSystem(h.dir, config)
	h.View = hostview.New(config.Path, config.Home, append([]string{config.DataDir, filepath.Join(config.DataDir, "cache")}, config.Hidden...))
	return h, nil
}

// claim picks a name and holds its lock for as long as the process lives.
func (h *Host) claim(runs string) error {
	for {
		h.dir = filepath.Join(runs, strings.ToLower(rand.Text()[:10]))
		h.lock = flock.New(h.dir + ".lock")
		if err := h.lock.Lock(); err != nil {
			return fmt.Errorf("lock %s: %w", h.lock.Path(), err)
		}
		// A sweep may have found the file before it was locked, and deleted it.
		if _, err := os.Stat(h.lock.Path()); err == nil {
			return nil
		}
		_ = h.lock.Close()
	}
}

// sweep removes the folders and cgroups of workers that died. What it cannot
// remove yet stays on record for the next sweep.
func sweep(dataDir string) {
	entries, _ := os.ReadDir(filepath.Join(dataDir, "run"))
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), ".lock")
		if !ok {
			continue
		}
		dir := filepath.Join(dataDir, "run", name)
		lock := flock.New(dir + ".lock")
		if free, _ := lock.TryLock(); free {
			_ = release(dir, lock)
		}
	}
}

func release(dir string, lock *flock.Flock) error {
	defer lock.Close()
	if err := sweepSystem(dir); err != nil {
		return err
	}
	if err := scratch.RemoveAll(dir); err != nil {
		return err
	}
	if os.Remove(lock.Path()) == nil {
		return nil
	}
	_ = lock.Close() // Windows deletes no file that is open
	return os.Remove(lock.Path())
}

// CanShare says why a caller's folder cannot be shown to a sandbox, or returns nil.
func (h *Host) CanShare(dir string) error { return h.View.CanShare(dir) }

// Find returns the absolute path of one of the operator's programs, given by its
// path or by its name on PATH, or "". Services often lack sbin there.
func (h *Host) Find(program string) string {
	candidates := []string{program}
	if filepath.Base(program) == program {
		candidates = nil
		for _, dir := range append(filepath.SplitList(h.path), "/usr/local/sbin", "/usr/sbin", "/sbin") {
			if filepath.IsAbs(dir) {
				candidates = append(candidates, filepath.Join(dir, program))
			}
		}
	}
	for _, candidate := range candidates {
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			candidate, _ = filepath.Abs(candidate)
			return candidate
		}
	}
	return ""
}

// ScratchRoot returns the folder that holds the scratch space of all sandboxes.
func (h *Host) ScratchRoot() string { return filepath.Join(h.dir, "scratch") }

// NewScratch makes the scratch space of one sandbox, which is empty.
func (h *Host) NewScratch(owner *scratch.Owner) (*scratch.Dir, error) {
	return scratch.New(filepath.Join(h.ScratchRoot(), h.newName()), owner)
}

// NewSharedScratch makes and furnishes that of a sandbox which sees it at the host's paths. handover may be nil.
func (h *Host) NewSharedScratch(handover *tiers.Handover) (*scratch.Dir, error) {
	dir, err := h.NewScratch(nil)
	if err != nil {
		return nil, err
	}
	if err := dir.Furnish(handover); err != nil {
		return nil, errors.Join(err, dir.Remove())
	}
	return dir, nil
}

// NewFolder makes a folder that Close removes, if the caller has not.
func (h *Host) NewFolder() (string, error) {
	dir := filepath.Join(h.dir, h.newName())
	return dir, scratch.MakeDir(dir, 0o755)
}

func (h *Host) newName() string { return strconv.FormatInt(h.next.Add(1), 10) }

// Close removes all that this worker made. Close its tiers first.
func (h *Host) Close() error {
	return errors.Join(h.closeSystem(), release(h.dir, h.lock))
}
