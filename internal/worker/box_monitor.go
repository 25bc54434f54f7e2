package worker

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/jobs"
)

const (
	// surveyInterval is the longest between two looks at each tree. They come sooner
	// once the sandbox as a whole has used enough for one to be over its limit.
	surveyInterval = 2 * time.Second
	leastCPU       = 25 * time.Millisecond
	// settleTime is how long what a killed tree had may go on counting.
	// On a busy machine that takes longer, and only a tree that is large itself is killed meanwhile.
	settleTime, slowSettleTime = 500 * time.Millisecond, 5 * time.Second
)

// A run is a command of a persistent sandbox, for as long as it has a process.
type run struct {
	id   string
	tree tiers.Tree
	// killed gets the first breach, before the tree is ended for it.
	killed chan *breach

	// The monitor's mutex guards the rest.
	usage    tiers.TreeUsage
	surveyed time.Duration // its CPU time at the last survey
	claimed  time.Duration // what its kernel last said of that
	whole    time.Duration // the sandbox's by then
	unseen   time.Duration // its part of what the sandbox used beyond its trees
	peak     int64
	orphan   bool // its command has ended
}

// A monitor holds the commands of a persistent sandbox to their own limit on CPU
// time, and all together to the sandbox's other limits.
type monitor struct {
	body   *body
	limits capability.Limits
	fail   func(*body, jobs.SandboxStatus, string)
	wake   chan struct{}
	done   chan struct{}
	disk   diskWatch

	mu    sync.Mutex
	runs  map[string]*run
	usage tiers.Usage
	// chores counts the transfers under way. stirred is set if there has been one since
	// the last poll, or a tree has come or gone.
	chores  int
	stirred bool

	// The rest is for its own goroutine.
	surveyed, culled time.Time
	surveyDue        time.Duration // of the sandbox's CPU time
	kills            int64
	accounted        time.Duration // the sandbox's CPU time that no tree is left to answer for
}

func newMonitor(y *body, fail func(*body, jobs.SandboxStatus, string)) *monitor {
	m := &monitor{body: y, limits: y.Job.Capability.Limits, fail: fail, wake: make(chan struct{}, 1), done: make(chan struct{}), runs: map[string]*run{}}
	m.disk.turn = make(chan struct{}, 1)
	go m.watch()
	return m
}

func (m *monitor) wait() { <-m.done }

// poke has the monitor look once more.
func (m *monitor) poke() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *monitor) last() tiers.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

func (m *monitor) all() []*run {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.runs))
}

func (m *monitor) find(id string) *run {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.runs[id]
}

func (m *monitor) add(id string, tree tiers.Tree) *run {
	r := &run{id: id, tree: tree, killed: make(chan *breach, 1)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runs[id], m.stirred, r.whole = r, true, m.usage.CPU
	m.poke()
	return r
}

// release takes a last look at a command that has ended, and goes on watching what it left.
func (m *monitor) release(r *run) (usage tiers.Usage, err error) {
	now, err := m.measure(r)
	m.mu.Lock()
	r.orphan, usage = true, tiers.Usage{CPU: r.usage.CPU + r.unseen, PeakMemory: r.peak}
	m.mu.Unlock()
	if err != nil || now.Tasks == 0 || m.overCPU(now) != nil {
		err = cmp.Or(m.drop(r), err)
	}
	return usage, err
}

func (m *monitor) measure(r *run) (tiers.TreeUsage, error) {
	now, err := r.tree.Measure()
	var whole tiers.Usage
	if err == nil && m.onGVisor() {
		whole, err = m.body.sandbox.Usage()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	grown := max(now.CPU-r.claimed, 0)
	if r.claimed += grown; m.onGVisor() { // which also counts the time that a process waits for a core
		grown, r.whole = min(grown, max(whole.CPU-r.whole, 0)), max(whole.CPU, r.whole)
	}
	now.CPU = r.usage.CPU + grown
	r.usage = now
	now.CPU += r.unseen
	return now, err
}

func (m *monitor) drop(r *run) error {
	err := r.tree.End()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stirred = true
	delete(m.runs, r.id)
	return err
}

// kill ends a tree at a limit. The result of its command tells, unless that has ended.
func (m *monitor) kill(r *run, why *breach) error {
	m.mu.Lock()
	orphan := r.orphan
	m.mu.Unlock()
	select {
	case r.killed <- why:
		if orphan {
			m.note("what command "+r.id+" left running", why)
		}
	default:
	}
	return m.drop(r)
}

func (m *monitor) note(target string, why *breach) {
	m.body.trail.Fold(jobs.Event{
		Level: jobs.LevelError, Category: jobs.AboutExecution, Action: string(jobs.Killed), Target: target,
		Details: map[string]any{"limit": string(why.limit), "error": why.message},
	})
}

// watch polls while there is a process, and once after the last.
func (m *monitor) watch() {
	defer close(m.done)
	ctx := m.body.ctx
	spent := doomed(m.body.gateway, ctx.Done())
	for {
		select {
		case <-m.wake:
		case <-ctx.Done():
			return
		}
		for more := true; more; {
			var err error
			select {
			case <-time.After(pollInterval):
				more = len(m.all()) > 0
				err = m.poll()
			case <-spent:
				why := m.body.gateway.Purse.Breach()
				spent, err = nil, m.killAll(&breach{why.Limit, why.Message})
			case <-ctx.Done():
				return
			}
			if err != nil {
				status, message := m.autopsy(err)
				go m.fail(m.body, status, message) // which waits for this goroutine
				return
			}
		}
	}
}

// autopsy says why a sandbox is of no more use.
func (m *monitor) autopsy(err error) (jobs.SandboxStatus, string) {
	if o, ok := err.(overrun); ok { //nolint:errorlint // it is never wrapped
		return jobs.SandboxFailed, o.message
	}
	if usage, _ := m.body.sandbox.Usage(); usage.OutOfMemory && m.onGVisor() { // the kill ended its kernel
		return jobs.SandboxFailed, memoryBreach(m.limits.MaxMemoryMB*mebibyte, m.limits).message
	}
	return jobs.SandboxLost, strings.TrimPrefix(err.Error(), tiers.ErrLost.Error()+": ")
}

func (m *monitor) onGVisor() bool { return m.body.Job.Capability.Tier == capability.TierGVisor }

func (m *monitor) poll() error {
	usage, err := m.body.sandbox.Usage()
	if err != nil {
		return err
	}
	m.mu.Lock()
	if m.usage = usage; m.stirred {
		m.accounted, m.stirred = usage.CPU, m.chores > 0
	}
	for _, r := range m.runs {
		r.peak = max(r.peak, usage.Memory)
	}
	m.mu.Unlock()
	if usage.MemoryKills > m.kills {
		m.kills = usage.MemoryKills
		m.note("a process", memoryBreach(m.limits.MaxMemoryMB*mebibyte, m.limits))
	}
	crowded := time.Since(m.culled) > settleTime && (usage.Memory > m.limits.MaxMemoryMB*mebibyte || usage.Tasks > m.limits.MaxPIDs)
	if crowded || usage.CPU >= m.surveyDue || time.Since(m.surveyed) > surveyInterval {
		if err := m.survey(usage, crowded); err != nil {
			return err
		}
	}
	return m.checkDisk(usage.Disk)
}

func (m *monitor) overCPU(usage tiers.TreeUsage) *breach {
	return check(tiers.Usage{CPU: usage.CPU}, m.limits)
}

// survey measures each tree, and ends those that are empty or over their limit.
func (m *monitor) survey(whole tiers.Usage, crowded bool) error {
	type sample struct {
		*run
		tiers.TreeUsage
	}
	var left []sample
	var most time.Duration
	var tasks int64
	for _, r := range m.all() {
		m.mu.Lock()
		orphan := r.orphan
		m.mu.Unlock()
		now, err := m.measure(r)
		switch why := m.overCPU(now); {
		case err != nil:
		case why != nil:
			err = m.kill(r, why)
		case now.Tasks == 0 && orphan:
			err = m.drop(r)
		default:
			left, most, tasks = append(left, sample{r, now}), max(most, now.CPU), tasks+now.Tasks
		}
		if err != nil {
			return err
		}
	}
	most = max(most, m.apportion(whole.CPU))
	m.surveyed, m.surveyDue = time.Now(), whole.CPU+max(time.Duration(m.limits.MaxCPUSeconds*float64(time.Second))-most, leastCPU)
	switch {
	case !crowded || len(left) == 0:
	case whole.Memory > m.limits.MaxMemoryMB*mebibyte:
		largest := slices.MaxFunc(left, func(a, b sample) int { return cmp.Compare(a.Memory, b.Memory) })
		if largest.Memory < m.limits.MaxMemoryMB*mebibyte/2 && time.Since(m.culled) < slowSettleTime {
			return nil
		}
		m.culled = time.Now()
		return m.kill(largest.run, memoryBreach(whole.Memory, m.limits))
	case tasks > m.limits.MaxPIDs:
		return m.kill(slices.MaxFunc(left, func(a, b sample) int { return cmp.Compare(a.Tasks, b.Tasks) }).run, check(tiers.Usage{Tasks: tasks}, m.limits))
	}
	return nil
}

// chore keeps the CPU time of a transfer from counting as that of a tree, until done is called.
func (m *monitor) chore() (done func()) {
	count := func(change int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.chores, m.stirred = m.chores+change, true
	}
	count(1)
	return func() { count(-1) }
}

// apportion shares out the CPU time that the sandbox has used and no tree shows, such as
// that of short processes which nobody waited for. It goes to the trees that were active,
// by their own growth. It returns the most that one has now.
func (m *monitor) apportion(whole time.Duration) (most time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var grown time.Duration
	for _, r := range m.runs {
		grown += r.usage.CPU - r.surveyed
	}
	unseen := max(whole-m.accounted-grown, 0)
	m.accounted += grown + unseen
	for _, r := range m.runs {
		if grown > 0 && !m.stirred {
			r.unseen += time.Duration(float64(unseen) * float64(r.usage.CPU-r.surveyed) / float64(grown))
		}
		r.surveyed, most = r.usage.CPU, max(most, r.usage.CPU+r.unseen)
	}
	return most
}

func (m *monitor) killAll(why *breach) error {
	for _, r := range m.all() {
		if err := m.kill(r, why); err != nil {
			return err
		}
	}
	return nil
}
