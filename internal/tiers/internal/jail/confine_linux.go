package jail

import (
	"cmp"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/filter"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/native"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/tiers/internal/steps"
)

// rootKeeps are the capabilities that package managers and servers need. They
// hold only within the sandbox's namespaces.
const rootKeeps = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE

// A Confinement is what each command of a sandbox gives up, in whichever kernel it runs.
type Confinement struct {
	User
	// OneID says that the sandbox has no user but the job's, which its init is too.
	OneID bool
	// AnyUser says that a command may be another user than the job's, and IDs which there are.
	AnyUser bool
	IDs     ids.Map
	// MaxTasks is zero where a cgroup caps them.
	MaxTasks int64
	Filter   filter.Options
	// Covered says that mounts keep the job from some paths, which it must not remove or rename.
	Covered bool
}

var filters sync.Map // of filter.Program, by filter.Options

func compiled(f filter.Options) (filter.Program, error) {
	if program, ok := filters.Load(f); ok {
		return program.(filter.Program), nil
	}
	program, err := filter.Namespaced(f)
	if err == nil {
		filters.Store(f, program)
	}
	return program, err
}

func (c Confinement) keeps() uint64 {
	if c.UID == 0 {
		return rootKeeps
	}
	return 0
}

// CapsTasks reports whether MaxTasks holds. The kernel counts each user's
// tasks apart, and root can become any.
func (c Confinement) CapsTasks() bool { return c.UID != 0 && !c.AnyUser }

// Bound adds the steps that keep all commands of an init from gaining more than they may have.
func (c Confinement) Bound(s *launch.Script) {
	if c.AnyUser {
		c.UID = 0
	}
	steps.DropBoundingSet(s, c.keeps())
}

// Users returns how a runner finds the other users of the sandbox. onHost says that
// the runner is outside the sandbox's user namespace.
func (c Confinement) Users(onHost bool) native.UserFinder {
	return func(name, passwd, group string) (who native.Identity, err error) {
		other := c
		if other.User, err = lookUp(name, passwd, group, c.IDs); err != nil {
			return who, err
		}
		switch {
		case other.UID == c.UID && other.GID == c.GID:
			other = c
		case c.OneID:
			return who, &tiers.Refusal{
				Reason: fmt.Sprintf("a worker that is not root has one user for each sandbox, and that is not %q", name),
				Hint:   "create the sandbox with `user: " + name + "`, or run the worker as root",
			}
		case c.UID != 0 && !c.AnyUser:
			return who, &tiers.Refusal{
				Reason: fmt.Sprintf("the sandbox may not run commands as %q", name),
				Hint:   "create it with `permissions: [exec_as_root]`, which allows any user",
			}
		default:
			who.Home = cmp.Or(other.home, "/")
		}
		if who.Confine = other.Apply; onHost {
			who.Owner = (&identity{Map: c.IDs}).owner(other.UID, other.GID)
		} else if !c.OneID {
			who.Owner = &scratch.Owner{UID: other.UID, GID: other.GID}
		}
		return who, nil
	}
}

// Apply adds the steps that each command takes last.
func (c Confinement) Apply(_ *launch.Stub, s *launch.Script) (*launch.Script, error) {
	program, err := compiled(c.Filter)
	if err != nil {
		return nil, err
	}
	tasks := uint64(c.MaxTasks)
	if c.OneID {
		tasks++ // for init
	} else {
		steps.Become(s, c.UID, c.GID, c.Groups...)
	}
	if c.MaxTasks > 0 && c.CapsTasks() {
		steps.Rlimit(s, unix.RLIMIT_NPROC, tasks)
	}
	steps.DropCapabilities(s, c.keeps())
	steps.NoNewPrivileges(s)
	s.Call("load the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, s.FilterArg(program))
	return s, nil
}
