package worker

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"sbx/jobs"
)

const (
	// fastestWrite, in bytes a second, tells which commands were too short to fill the disk.
	fastestWrite = 4 << 30
	// uncountedPart of the limit may be uploaded between two exact measurements.
	uncountedPart = 64
)

// A diskWatch is what a monitor knows of its sandbox's disk.
type diskWatch struct {
	latest atomic.Pointer[breach]

	mu sync.Mutex
	// overshoot is what the disk held after the first kill for it, until it is within its limit again.
	overshoot, ceiling int64
	failure            error

	turn      chan struct{} // held by the one upload that is under way
	uncounted int64         // bytes that were uploaded since the last exact measurement
}

// An overrun is a breach that a sandbox cannot outlive.
type overrun struct{ *breach }

func (o overrun) Error() string { return o.message }

// checkDisk kills all processes once the disk is over its limit. Later commands
// may run, so that one can make room, but may not add to it.
func (m *monitor) checkDisk(used int64) (err error) {
	const slack = mebibyte // for the temporary files of the command that makes room
	d, limit := &m.disk, m.limits.MaxDiskMB*mebibyte
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil || used <= max(limit, d.ceiling) && (used > limit || d.ceiling == 0) {
		return d.failure
	}
	// The figure may be from before the last kill, or the last clearing up.
	if used, err = m.body.sandbox.Disk(); used <= limit && err == nil {
		d.overshoot, d.ceiling = 0, 0
	}
	if used <= max(limit, d.ceiling) || err != nil {
		return err
	}
	why := diskBreach(used, m.limits)
	d.latest.Store(why)
	if err := cmp.Or(m.killAll(why), m.body.sandbox.Kill()); err != nil {
		return err
	}
	after, err := m.body.sandbox.Disk()
	if d.overshoot, d.ceiling = cmp.Or(d.overshoot, max(after, used)), max(after, used)+slack; err == nil && d.ceiling > d.overshoot+limit+slack {
		d.failure = overrun{&breach{jobs.LimitDisk, fmt.Sprint(why.message, ", and commands kept adding to it")}}
		m.poke()
	}
	return err
}

// settled returns the latest breach once any killing for it is over, which would hit a new command too.
func (d *diskWatch) settled() *breach {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.latest.Load()
}

// diskSince returns the breach, if any, that a command has had a part in. before is
// the latest that was known when it started.
func (m *monitor) diskSince(before *breach, elapsed time.Duration) (*breach, error) {
	if elapsed.Seconds()*fastestWrite > float64(m.limits.MaxDiskMB*mebibyte-m.last().Disk) {
		used, err := m.body.sandbox.Disk()
		if err == nil {
			err = m.checkDisk(used)
		}
		if err != nil && m.disk.latest.Load() == before {
			return nil, err
		}
	}
	if latest := m.disk.latest.Load(); latest != before {
		return latest, nil
	}
	return nil, nil
}

// upload gives put the room that is left. Uploads take turns, or each would get all of it.
func (m *monitor) upload(ctx context.Context, put func(room int64) (bytes int64, _ error)) error {
	d, limit := &m.disk, m.limits.MaxDiskMB*mebibyte
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	usage, err := m.body.sandbox.Usage()
	if err == nil && (d.uncounted > limit/uncountedPart || usage.Disk > limit/2) {
		usage.Disk, err = m.body.sandbox.Disk()
		d.uncounted = 0
	}
	if err != nil {
		return err
	}
	defer m.poke()
	bytes, err := put(limit - usage.Disk - d.uncounted)
	d.uncounted += bytes
	return err
}
