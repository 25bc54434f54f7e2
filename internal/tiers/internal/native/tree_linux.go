package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/proctree"
)

// keeperPatience is how long a keeper gets to end its tree, before the whole sandbox is killed.
const keeperPatience = 3 * time.Second

// A tree is a command beneath a keeper: a stub that adopts all that the command
// leaves, so that no process gets away by leaving its parent or its session.
type tree struct {
	runner *Runner
	keeper *launch.Stub
	kills  int // the runner's count when the keeper was made
	// mark is set on a gVisor from before 2023, where no process can adopt. It is then
	// the oom_score_adj that the command's descendants inherit, and are known by.
	mark string

	exit     *launch.Exit
	streams  *streams
	terminal *os.File

	measuring sync.Mutex
	cpu       proctree.Tally

	ending sync.Once
	closed atomic.Bool // the keeper was let go
	endErr error
}

// plant returns a new tree, and the stub that is to become its command.
func (r *Runner) plant(ctx context.Context) (*tree, *launch.Stub, error) {
	keeper, kills, err := r.fork()
	if err != nil {
		return nil, nil, err
	}
	t := &tree{runner: r, keeper: keeper, kills: kills}
	go func() { // a job that kills a keeper must not free what that held
		if <-keeper.Exit().Done; !t.closed.Load() {
			_ = r.killUnless(kills)
		}
	}()
	abandon := func() {
		t.closed.Store(true)
		keeper.Close()
	}
	defer context.AfterFunc(ctx, abandon)()
	const adopt = "become a subreaper"
	s := keeper.Script()
	s.Call(adopt, unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1)
	command, err := keeper.ForkAfter(s, 0)
	if step := (*launch.StepError)(nil); errors.As(err, &step) && *step == (launch.StepError{Step: adopt, Errno: unix.EINVAL}) {
		if command, err = keeper.Fork(0); err == nil {
			t.mark = r.takeMark()
		}
	}
	if err != nil {
		abandon()
		return nil, nil, err
	}
	t.exit = command.Exit()
	return t, command, nil
}

// takeMark returns the lowest that no tree has.
func (r *Runner) takeMark() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := 1; ; n++ {
		if mark := strconv.Itoa(n); !slices.Contains(r.marks, mark) {
			r.marks = append(r.marks, mark)
			return mark
		}
	}
}

func (t *tree) Exited() <-chan struct{} { return t.exit.Done }

func (t *tree) Wait() (tiers.Exit, error) {
	<-t.exit.Done
	t.streams.finish()
	if t.exit.Lost {
		if <-t.keeper.Exit().Done; !t.keeper.Exit().Lost {
			return tiers.Signaled(unix.SIGKILL), nil
		}
	}
	return exitOf(t.exit)
}

func (t *tree) Resize(size tiers.Window) {
	if t.terminal != nil {
		resize(t.terminal, size)
	}
}

// members looks at the sandbox's own /proc, whose ids its stubs know.
func (t *tree) members() ([]proctree.Member, error) {
	s := t.runner.Init.Script()
	s.Open("open /proc", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC)
	proc, err := t.runner.Init.Fetch(s)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", tiers.ErrLost, err)
	}
	defer proc.Close()
	return proctree.Members(proc, t.keeper.Pid(), t.mark), nil
}

func (t *tree) Measure() (usage tiers.TreeUsage, err error) {
	t.measuring.Lock()
	defer t.measuring.Unlock()
	empty := t.mark == "" && t.keeper.Childless()
	reaped := t.keeper.Reaped() // before the members, so that none is counted twice
	var members []proctree.Member
	if !empty && !t.closed.Load() {
		if members, err = t.members(); err != nil {
			return usage, err
		}
	}
	usage.CPU = t.cpu.Add(reaped, members)
	for _, m := range members {
		usage.Memory, usage.Tasks = usage.Memory+m.Resident, usage.Tasks+m.Threads
	}
	if !empty && !t.closed.Load() && t.mark == "" && usage.Tasks == 0 && t.adopts() { // it moved on while /proc was read
		usage.Tasks = 1
	}
	return usage, nil
}

// adopts reports whether the keeper has a child. One that a job has stopped is killed, with all else.
func (t *tree) adopts() bool {
	defer time.AfterFunc(keeperPatience, func() {
		t.keeper.Close()
		_ = t.runner.killUnless(t.kills) // the next call tells of a lost sandbox
	}).Stop()
	s := t.keeper.Script()
	s.Call("look for children", unix.SYS_WAITID, unix.P_ALL, 0, make([]byte, 128), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, 0)
	return t.keeper.Run(s) == nil
}

func (t *tree) End() error {
	t.ending.Do(func() {
		slow := time.AfterFunc(keeperPatience, t.keeper.Close)
		if err := t.kill(); !slow.Stop() || err != nil {
			t.endErr = t.runner.killUnless(t.kills)
		}
		t.closed.Store(true)
		t.keeper.Close()
		t.runner.mu.Lock()
		defer t.runner.mu.Unlock()
		t.runner.marks = slices.DeleteFunc(t.runner.marks, func(mark string) bool { return mark == t.mark })
	})
	return t.endErr
}

func (t *tree) kill() error {
	for t.mark != "" {
		members, err := t.members()
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(members, func(m proctree.Member) bool { return m.Threads > 0 }) {
			break
		}
		s := t.keeper.Script()
		for _, m := range members[:min(len(members), 1024)] {
			s.Try(unix.SYS_KILL, m.Pid, int(unix.SIGKILL))
		}
		if err := t.keeper.Run(s); err != nil {
			return err
		}
	}
	return t.keeper.KillAll()
}
