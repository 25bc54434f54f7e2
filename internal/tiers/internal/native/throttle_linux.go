package native

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/proctree"
)

const throttlePeriod = 50 * time.Millisecond

// A throttle caps a tree's CPU rate where no cgroup can, by stopping all of its
// processes whenever they are ahead of their allowance.
type throttle struct{ quit, done chan struct{} }

func startThrottle(root int, cores float64) *throttle {
	t := &throttle{quit: make(chan struct{}), done: make(chan struct{})}
	go t.run(root, cores)
	return t
}

func (t *throttle) run(root int, cores float64) {
	defer close(t.done)
	ticker := time.NewTicker(throttlePeriod)
	defer ticker.Stop()
	meter := proctree.NewMeter(root, false)
	var debt, used time.Duration
	stopped, last := false, time.Now()
	for {
		select {
		case <-t.quit:
			return
		case <-ticker.C:
		}
		sample, now := meter.Sample(math.MaxInt), time.Now()
		// Idle time earns nothing beyond one period.
		debt = max(0, debt+sample.CPU-used-time.Duration(cores*float64(now.Sub(last))))
		used, last = sample.CPU, now
		if debt > 0 {
			signalAll(root, sample.Pids, unix.SIGSTOP)
		} else if stopped {
			signalAll(root, sample.Pids, unix.SIGCONT)
		}
		stopped = debt > 0
	}
}

func signalAll(root int, pids []int, signal unix.Signal) {
	for _, pid := range pids {
		if proctree.Within(root, pid) { // it may have ended since it was listed
			_ = unix.Kill(pid, signal)
		}
	}
}

func (t *throttle) stop() {
	if t != nil {
		close(t.quit)
		<-t.done
	}
}
