package native

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/tiers/internal/steps"
)

// A Confiner takes a command's privileges away, by adding to its script. It may run
// that script and return another.
type Confiner func(command *launch.Stub, s *launch.Script) (*launch.Script, error)

// A UserFinder looks a user up, given the text of /etc/passwd and /etc/group.
type UserFinder func(name, passwd, group string) (Identity, error)

// A Runner runs commands beneath a stub. It is safe for concurrent use.
type Runner struct {
	// Init is PID 1 of a sandbox, or a subreaper.
	Init  *launch.Stub
	Dir   string         // where commands start
	Owner *scratch.Owner // of their streams; nil for this process's user
	// Limit, unless nil, adds the steps that put a command under the limits.
	Limit func(*launch.Script)
	// Confine comes after it.
	Confine Confiner
	// OneScript says that Confine never runs the script, and takes a nil stub.
	OneScript bool
	// Sacrificed says that init has had steps.Sacrifice, which commands then inherit.
	Sacrificed bool
	// Users is nil if a command can be no other user.
	Users UserFinder

	mu       sync.Mutex
	commands []*launch.Exit
	dirty    bool // a command has started since the last Kill
	kills    int
	marks    []string // those of trees
}

// Start implements the method of tiers.Sandbox.
func (r *Runner) Start(ctx context.Context, cmd tiers.Command) (tiers.Process, error) {
	if len(cmd.Args) == 0 {
		return nil, tiers.ErrEmptyCommand
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	streams, err := openStreams(cmd, r.Owner)
	if err != nil {
		return nil, err
	}
	exit, err := r.launch(cmd, streams)
	streams.closeTheirs()
	if err != nil {
		streams.closeOurs()
		return nil, err
	}
	streams.start(cmd)
	return &process{exit: exit, streams: streams}, nil
}

func (r *Runner) launch(cmd tiers.Command, streams *streams) (*launch.Exit, error) {
	r.mu.Lock()
	if r.OneScript && !r.dirty {
		defer r.mu.Unlock()
		return r.spawn(cmd, streams)
	}
	stub, err := r.Init.Fork(0)
	if err == nil {
		r.commands, r.dirty = append(r.commands, stub.Exit()), true
	}
	r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	defer stub.Close()

	s, err := r.Confine(stub, r.begin(stub.Script(), streams))
	if err != nil {
		return nil, err
	}
	return stub.Exit(), execute(stub, s, cmd)
}

// spawn is the quick way, for the only process of a sandbox.
func (r *Runner) spawn(cmd tiers.Command, streams *streams) (*launch.Exit, error) {
	r.dirty = true
	exit, err := r.Init.Spawn(func(s *launch.Script) error {
		_, err := r.Confine(nil, r.begin(s, streams))
		return err
	}, candidates(cmd), cmd.Args, cmd.Env)
	if err == nil {
		r.commands = append(r.commands, exit)
	}
	return exit, startError(cmd, err)
}

// begin adds a command's steps, up to where it gives up its privileges.
func (r *Runner) begin(s *launch.Script, streams *streams) *launch.Script {
	for fd, file := range streams.theirs {
		s.Call("attach a standard stream", unix.SYS_DUP3, file, fd, 0)
	}
	s.Call("start a session", unix.SYS_SETSID)
	if !r.Sacrificed {
		steps.Sacrifice(s, "/proc")
	}
	steps.Rlimit(s, unix.RLIMIT_CORE, 0)
	if r.enter(s); r.Limit != nil {
		r.Limit(s)
	}
	return s
}

func (r *Runner) enter(s *launch.Script) {
	s.Call("set the umask", unix.SYS_UMASK, 0o022)
	s.Call("enter "+r.Dir, unix.SYS_CHDIR, r.Dir)
}

func execute(stub *launch.Stub, s *launch.Script, cmd tiers.Command) error {
	return startError(cmd, stub.Exec(s, candidates(cmd), cmd.Args, cmd.Env))
}

func startError(cmd tiers.Command, err error) error {
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // a wrapped errno is that of an earlier step
		return &tiers.StartError{Program: cmd.Args[0], Err: errno}
	}
	return err
}

// Kill implements the method of tiers.Sandbox.
func (r *Runner) Kill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.kill()
}

// killUnless is Kill, unless there has been one since their count was as given.
func (r *Runner) killUnless(kills int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kills != kills {
		return nil
	}
	return r.kill()
}

func (r *Runner) kill() error {
	if !r.dirty {
		return nil
	}
	if err := r.Init.KillAll(); err != nil {
		return fmt.Errorf("%w: %w", tiers.ErrLost, err)
	}
	r.dirty, r.kills = false, r.kills+1
	return nil
}

// State reports whether processes may be running, and the largest resident size
// that a command which has ended ever had.
func (r *Runner) State() (running bool, largest int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, exit := range r.commands {
		select {
		case <-exit.Done:
			largest = max(largest, exit.MaxRSS)
		default:
		}
	}
	return r.dirty, largest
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
	return exitOf(p.exit)
}

func exitOf(exit *launch.Exit) (tiers.Exit, error) {
	switch status := exit.Status; {
	case exit.Lost:
		return tiers.Exit{}, fmt.Errorf("%w: %w", tiers.ErrLost, launch.ErrGone)
	case status.Signaled():
		return tiers.Signaled(status.Signal()), nil
	default:
		return tiers.Exit{Code: status.ExitStatus()}, nil
	}
}
