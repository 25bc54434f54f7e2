// Package cache keeps what is costly to make, such as images and the disks of
// virtual machines, in a folder with a cap on its size. Several processes may
// use one at once.
//
// An entry is a folder. Whoever uses or builds it holds a shared lock on that
// folder, and only an entry that nobody holds is evicted. It is whole once it
// has its record.
package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/scratch"
)

// Files in an entry, beside its content.
const (
	recordFile = "record" // the name of the content's folder, and its bytes
	buildFile  = "build"  // which its builder locks
)

// suffix marks an entry. The folder may hold other things, which stay.
const suffix = ".sbx"

const briefPrefix = "brief-"

const lockPoll = 20 * time.Millisecond

// ErrTooLarge is for a builder to return when one entry alone is over the cap.
var ErrTooLarge = errors.New("it is larger than the worker's whole cache")

// Cache is the folder.
type Cache struct {
	Dir string // with no links on the way there
	// Most is the cap in bytes. Entries in use stay even if they pass it.
	Most int64

	fits atomic.Bool // the last trim found it within its cap
}

// An Entry is held until it is released.
type Entry struct {
	// Dir has the content. An entry that is built again gets another.
	Dir string
	// Size is what its builder returned.
	Size int64

	cache *Cache
	held  *os.File
	brief bool
}

// Release lets the entry be evicted.
func (e *Entry) Release() {
	if _ = e.held.Close(); e.brief {
		evict(e.held.Name(), false)
	} else if !e.cache.fits.Load() {
		e.cache.trim()
	}
}

// Get returns the entry with a key, which must be a file name. If there is none,
// one caller builds it in an empty folder and returns its size, and the others wait.
func (c *Cache) Get(ctx context.Context, key string, build func(dir string) (int64, error)) (*Entry, error) {
	at := filepath.Join(c.Dir, key+suffix)
	held, err := hold(ctx, at)
	if err != nil {
		return nil, err
	}
	e := &Entry{cache: c, held: held}
	if e.Dir, e.Size = record(at); e.Dir == "" {
		if e.Dir, e.Size, err = buildOnce(ctx, at, build); err != nil {
			_ = held.Close()
			c.trim() // which removes what is left of it
			return nil, err
		}
		c.trim()
	}
	_ = os.Chtimes(at, time.Time{}, time.Now()) // at worst it is evicted early
	return e, nil
}

// Brief returns an empty entry that goes when it is released, or else by Sweep.
// It is never whole, so it counts for nothing and is not synced.
func (c *Cache) Brief(ctx context.Context) (*Entry, error) {
	held, err := hold(ctx, filepath.Join(c.Dir, briefPrefix+rand.Text()+suffix))
	if err != nil {
		return nil, err
	}
	e := &Entry{Dir: filepath.Join(held.Name(), "content"), cache: c, held: held, brief: true}
	if err := scratch.MakeDir(e.Dir, 0o755); err != nil {
		e.Release()
		return nil, err
	}
	return e, nil
}

// Sweep removes the brief entries of processes that have died.
func (c *Cache) Sweep() {
	entries, _ := os.ReadDir(c.Dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), briefPrefix) && strings.HasSuffix(entry.Name(), suffix) {
			evict(filepath.Join(c.Dir, entry.Name()), false)
		}
	}
}

// hold returns an entry's folder with a shared lock on it.
func hold(ctx context.Context, at string) (*os.File, error) {
	for {
		if err := os.MkdirAll(at, 0o700); err != nil {
			return nil, err
		}
		held, err := os.Open(at)
		if err == nil {
			if err = lock(held, unix.LOCK_SH); err == nil && stillAt(held, at) {
				return held, nil
			}
			_ = held.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, err
		}
		if err := pause(ctx); err != nil { // it is being evicted
			return nil, err
		}
	}
}

func lock(f *os.File, how int) error { return unix.Flock(int(f.Fd()), how|unix.LOCK_NB) }

func stillAt(f *os.File, at string) bool {
	ours, _ := f.Stat()
	there, _ := os.Stat(at)
	return os.SameFile(ours, there)
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(lockPoll):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// record returns the content's folder and size, or "" if the entry is not whole.
func record(at string) (dir string, size int64) {
	text, _ := os.ReadFile(filepath.Join(at, recordFile))
	if _, err := fmt.Sscanf(string(text), "%s %d.", &dir, &size); err != nil {
		return "", 0
	}
	return filepath.Join(at, dir), size
}

func buildOnce(ctx context.Context, at string, build func(dir string) (int64, error)) (string, int64, error) {
	turn, err := os.OpenFile(filepath.Join(at, buildFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return "", 0, err
	}
	defer turn.Close()
	for err = lock(turn, unix.LOCK_EX); errors.Is(err, unix.EWOULDBLOCK); err = lock(turn, unix.LOCK_EX) {
		if err := pause(ctx); err != nil {
			return "", 0, err
		}
	}
	if dir, size := record(at); dir != "" || err != nil {
		return dir, size, err
	}
	remains, _ := os.ReadDir(at)
	for _, entry := range remains {
		if entry.IsDir() {
			err = errors.Join(err, scratch.RemoveAll(filepath.Join(at, entry.Name())))
		}
	}
	name := rand.Text()[:10]
	dir := filepath.Join(at, name)
	if err = errors.Join(err, scratch.MakeDir(dir, 0o755)); err != nil {
		return "", 0, err
	}
	size, err := build(dir)
	if err == nil { // or a power cut could leave a whole entry with empty files
		err = unix.Syncfs(int(turn.Fd()))
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(at, recordFile), fmt.Appendf(nil, "%s %d.", name, size), 0o600)
	}
	return dir, size, err
}

// trim evicts entries that are not whole, and then those that were used least
// recently until the rest fit.
func (c *Cache) trim() {
	type candidate struct {
		at    string
		whole bool
		size  int64
		used  time.Time
	}
	var all []candidate
	var total int64
	entries, _ := os.ReadDir(c.Dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && strings.HasSuffix(entry.Name(), suffix) {
			at := filepath.Join(c.Dir, entry.Name())
			dir, size := record(at)
			all, total = append(all, candidate{at, dir != "", size, info.ModTime()}), total+size
		}
	}
	slices.SortFunc(all, func(a, b candidate) int { return a.used.Compare(b.used) })
	for _, e := range all {
		if (!e.whole || total > c.Most) && evict(e.at, e.whole) {
			total -= e.size
		}
	}
	c.fits.Store(total <= c.Most)
}

func evict(at string, whole bool) bool {
	held, err := os.Open(at)
	if err != nil {
		return true
	}
	defer held.Close()
	if lock(held, unix.LOCK_EX) != nil || !stillAt(held, at) {
		return false
	}
	if dir, _ := record(at); dir != "" && (!whole || os.Remove(filepath.Join(at, recordFile)) != nil) {
		return false // it was finished meanwhile
	}
	gone := filepath.Join(filepath.Dir(at), "evicted-"+rand.Text()+suffix)
	return os.Rename(at, gone) == nil && scratch.RemoveAll(gone) == nil
}
