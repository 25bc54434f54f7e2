package store

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/shirou/gopsutil/v3/disk"

	"sbx/internal/input"
	"sbx/internal/queue"
)

// The margin is a twentieth of the disk, within these bounds.
const (
	leastMargin   = 2 << 20
	largestMargin = 256 << 20
)

// A Reserve keeps room on a disk for the results of the batches that are running.
// New batches are refused once less than a margin is free. A server also holds
// as much again in a file without a name, which it gives up when something else
// fills the disk.
type Reserve struct {
	dir string
	log *slog.Logger

	mu      sync.Mutex
	ballast *os.File
	spent   bool
}

// NewReserve returns the reserve of the disk that holds a folder.
func NewReserve(dir string, log *slog.Logger) *Reserve { return &Reserve{dir: dir, log: log} }

func (r *Reserve) measure() (free, margin uint64, _ error) {
	usage, err := disk.Usage(r.dir)
	if err != nil {
		return 0, 0, fmt.Errorf("measure the free space in %s: %w", r.dir, err)
	}
	if usage.Total == 0 { // some file systems do not say
		return 0, 0, nil
	}
	return usage.Free, min(max(usage.Total/20, leastMargin), largestMargin), nil
}

// Room returns queue.ErrFull while new batches must be refused.
func (r *Reserve) Room(context.Context) error {
	free, margin, err := r.measure()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spent {
		margin *= 2
	}
	if err != nil || free >= margin {
		return err
	}
	return input.WithHint(
		fmt.Errorf("%w: the disk of %s has %d MiB free, and new batches need %d MiB", queue.ErrFull, r.dir, free>>20, margin>>20),
		"free some space; sbx rm deletes old batches")
}

// Adjust takes the ballast if there is room for it, and gives it up if the disk
// is nearly full.
func (r *Reserve) Adjust() {
	free, margin, err := r.measure()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err != nil || margin == 0:
	case r.ballast != nil && free < margin/2:
		r.log.Warn("the disk is nearly full; refusing new batches, and using the reserve for results", "data_dir", r.dir)
		_ = r.ballast.Close()
		r.ballast, r.spent = nil, true
	case r.ballast == nil && free >= 2*margin:
		r.ballast, r.spent = allocate(r.dir, int64(margin)), false
	}
}

// Close gives the ballast up.
func (r *Reserve) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ballast != nil {
		_ = r.ballast.Close()
	}
}
