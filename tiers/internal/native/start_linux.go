package native

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/tiers"
	"sbx/tiers/internal/launch"
	"sbx/tiers/internal/proctree"
)

const (
	// mostFiles caps open files. Some programs walk every possible descriptor.
	mostFiles = 1 << 16
	// fileSlack lets one file get far enough past the disk limit for the monitor to see.
	fileSlack = 1 << 20
	// taskSlack leaves room for all else that the user starts while a job runs.
	taskSlack = 2048
	// humility is the niceness at which a fork bomb does not starve the monitor that must stop it.
	humility = 10
)

// Start implements tiers.Sandbox.
func (b *Sandbox) Start(ctx context.Context, cmd tiers.Command) (tiers.Process, error) {
	if len(cmd.Args) == 0 {
		return nil, errors.New("command must not be empty")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	streams, err := openStreams(cmd, b.config.Scratch.Owner)
	if err != nil {
		return nil, err
	}
	exit, err := b.launch(cmd, streams)
	streams.closeTheirs()
	if err != nil {
		streams.closeOurs()
		return nil, err
	}
	streams.start(cmd)
	return &process{exit: exit, streams: streams}, nil
}

func (b *Sandbox) launch(cmd tiers.Command, streams *streams) (*launch.Exit, error) {
	b.mu.Lock()
	stub, err := b.config.Init.Fork(0)
	if err == nil {
		b.commands, b.dirty = append(b.commands, stub.Exit()), true
	}
	b.mu.Unlock()
	if err != nil {
		return nil, err
	}
	defer stub.Close()

	s := stub.Script()
	for fd, file := range streams.theirs {
		s.Call("attach a standard stream", unix.SYS_DUP3, file, fd, 0)
	}
	s.Call("start a session", unix.SYS_SETSID)
	s.Call("set the umask", unix.SYS_UMASK, 0o022)
	Sacrifice(s, "/proc")
	b.limit(s)
	s.Call("enter "+b.config.Dir, unix.SYS_CHDIR, b.config.Dir)
	if b.config.Confine != nil {
		if s, err = b.config.Confine(stub, s); err != nil {
			return nil, err
		}
	}

	err = stub.Exec(s, candidates(cmd), cmd.Args, cmd.Env)
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // a wrapped errno is that of an earlier step
		return nil, &tiers.StartError{Program: cmd.Args[0], Err: errno}
	}
	return stub.Exit(), err
}

// limit adds the steps that put a command under the sandbox's limits.
func (b *Sandbox) limit(s *launch.Script) {
	limits := b.config.Limits
	if b.group != nil {
		for _, door := range b.group.Doors {
			s.Call("join the cgroup", unix.SYS_WRITE, door, "0", 1)
		}
	}
	Rlimit(s, unix.RLIMIT_CORE, 0)
	Rlimit(s, unix.RLIMIT_NOFILE, mostFiles)
	Rlimit(s, unix.RLIMIT_FSIZE, uint64(limits.MaxDiskMB<<20+fileSlack))
	// Backstops, for a monitor that is late or stopped.
	Rlimit(s, unix.RLIMIT_CPU, uint64(limits.MaxCPUSeconds)+2)
	nice := 0
	if b.group == nil && !b.config.CapsTasks {
		nice = humility
		Rlimit(s, unix.RLIMIT_NPROC, uint64(proctree.HostTasks()+limits.MaxPIDs+taskSlack))
	}
	if nice += niceness(limits.CPUShares); nice > 0 && !b.kernelSchedules() {
		s.Try(unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, nice)
	}
}

// Rlimit adds a step that lowers a resource limit for good.
func Rlimit(s *launch.Script, resource int, value uint64) {
	var current unix.Rlimit
	if unix.Getrlimit(resource, &current) == nil {
		value = min(value, current.Max)
	}
	s.Call(fmt.Sprint("set resource limit ", resource), unix.SYS_PRLIMIT64, 0, resource, launch.Words(value, value), 0)
}

// niceness converts a CPU weight, of which 100 is normal. Each step of niceness
// divides a process's weight by 1.25.
func niceness(shares int64) int {
	return min(19, int(math.Round(math.Log(100/float64(shares))/math.Log(1.25))))
}

// candidates lists the paths that the command's name may stand for.
func candidates(cmd tiers.Command) []string {
	name := cmd.Args[0]
	if strings.Contains(name, "/") || name == "" {
		return []string{name}
	}
	var paths []string
	for _, variable := range cmd.Env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok {
			for dir := range strings.SplitSeq(dirs, ":") {
				paths = append(paths, path.Join(dir, name))
			}
		}
	}
	return paths
}

type process struct {
	exit    *launch.Exit
	streams *streams
}

func (p *process) Exited() <-chan struct{} { return p.exit.Done }

func (p *process) Wait() (tiers.Exit, error) {
	<-p.exit.Done
	p.streams.finish()
	switch status := p.exit.Status; {
	case p.exit.Lost:
		return tiers.Exit{}, fmt.Errorf("%w: %w", tiers.ErrLost, launch.ErrGone)
	case status.Signaled():
		return tiers.Exit{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}, nil
	default:
		return tiers.Exit{Code: status.ExitStatus()}, nil
	}
}
