package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/scratch"
)

// largestAccounts bounds /etc/passwd and /etc/group, which a job may have written.
const largestAccounts = 4 << 20

// An Identity is who a command is.
type Identity struct {
	// Confine and Owner are as in Runner.
	Confine Confiner
	Owner   *scratch.Owner
	Home    string // empty for the sandbox's own user
}

// identify looks a user up as the sandbox has it now.
func (r *Runner) identify(ctx context.Context, user string) (Identity, error) {
	if user == "" {
		return Identity{Confine: r.Confine, Owner: r.Owner}, nil
	}
	if r.Users == nil {
		return Identity{}, &tiers.Refusal{Reason: "this tier cannot run a command as another user", Hint: "leave the user out, or use the seccomp tier"}
	}
	own, err := r.openHand(ctx, "")
	if err != nil {
		return Identity{}, err
	}
	defer own.close()
	read := func(name string) string {
		file, _, err := own.openPlain(name, unix.O_RDONLY, 0)
		if err != nil {
			return ""
		}
		defer file.Close()
		text, _ := io.ReadAll(io.LimitReader(file, largestAccounts))
		return string(text)
	}
	return r.Users(user, read("/etc/passwd"), read("/etc/group"))
}

// fork makes a stub beneath init, and returns how often the sandbox had been killed by then.
func (r *Runner) fork() (stub *launch.Stub, kills int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stub, err = r.Init.Fork(0); errors.Is(err, launch.ErrGone) {
		err = fmt.Errorf("%w: %w", tiers.ErrLost, err)
	}
	r.dirty = true
	return stub, r.kills, err
}

// Exec implements the method of tiers.Lasting.
func (r *Runner) Exec(ctx context.Context, e tiers.Exec) (_ tiers.Tree, err error) {
	if len(e.Args) == 0 {
		return nil, tiers.ErrEmptyCommand
	}
	who, err := r.identify(ctx, e.User)
	if err != nil {
		return nil, err
	}
	if e.UsersHome && who.Home != "" {
		e.Env = append(slices.DeleteFunc(slices.Clone(e.Env), func(v string) bool { return strings.HasPrefix(v, "HOME=") }), "HOME="+who.Home)
	}
	t, stub, err := r.plant(ctx)
	if err != nil {
		return nil, err
	}
	defer stub.Close()
	if t.streams, err = openStreams(e.Command, who.Owner); err == nil {
		err = t.launch(ctx, stub, e, who)
		if t.streams.closeTheirs(); err != nil {
			t.streams.closeOurs()
		}
	}
	if err != nil {
		_ = t.End() // which could only say that the sandbox is lost, as the next call will
		return nil, err
	}
	t.streams.lasting = true
	t.streams.start(e.Command)
	return t, nil
}

func (t *tree) launch(ctx context.Context, stub *launch.Stub, e tiers.Exec, who Identity) (err error) {
	// Until the program runs, another command of the same user could stop it.
	defer context.AfterFunc(ctx, func() { _ = t.End() })()
	s := t.runner.begin(stub.Script(), t.streams)
	if t.mark != "" {
		s.WriteFile("/proc/self/oom_score_adj", t.mark)
	}
	if s, err = who.Confine(stub, s); err != nil {
		return err
	}
	const enter = "enter the folder"
	if e.Dir != "" {
		s.Call(enter, unix.SYS_CHDIR, e.Dir)
	}
	if e.Terminal != nil {
		if t.terminal, s, err = openTerminal(stub, s, *e.Terminal); err == nil {
			err = t.streams.attach(t.terminal)
		}
	}
	if err == nil {
		err = execute(stub, s, e.Command)
	}
	if step := (*launch.StepError)(nil); errors.As(err, &step) && step.Step == enter {
		return &tiers.Refusal{Reason: fmt.Sprintf("cannot start in %q: %v", e.Dir, step.Errno), Hint: "name a folder that the sandbox has, and that the user may enter"}
	}
	return err
}

// openTerminal runs a command's script, and returns a terminal of the sandbox's
// own and the script that gives the command its other end.
func openTerminal(stub *launch.Stub, s *launch.Script, size tiers.Window) (*os.File, *launch.Script, error) {
	s.Open("open a terminal", unix.SYS_OPENAT, unix.AT_FDCWD, "/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC)
	terminal, err := stub.Fetch(s)
	if err != nil {
		return nil, nil, err
	}
	var number uint32
	err = control(terminal, func(fd int) (err error) {
		if err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err == nil {
			number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		}
		return err
	})
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("unlock a terminal: %w", err), terminal.Close())
	}
	resize(terminal, size)
	s = stub.Script()
	end := s.Call("open the terminal's other end", unix.SYS_OPENAT, unix.AT_FDCWD, fmt.Sprint("/dev/pts/", number), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	s.Call("take the terminal", unix.SYS_IOCTL, end, unix.TIOCSCTTY, 0)
	for fd := range 3 {
		s.Call("attach the terminal", unix.SYS_DUP3, end, fd, 0)
	}
	return terminal, s, nil
}

func resize(terminal *os.File, size tiers.Window) {
	_ = control(terminal, func(fd int) error { // the command may have ended
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// control uses a file's descriptor, and unlike File.Fd leaves it as it was.
func control(file *os.File, use func(fd int) error) (failure error) {
	raw, err := file.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	}
	return errors.Join(err, failure)
}
