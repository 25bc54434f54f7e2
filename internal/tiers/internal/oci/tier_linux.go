// Package oci runs sandboxes on a runtime that has the OCI command line, such as
// runsc, runc or crun.
//
// The runtime runs in a jail, as a user that owns nothing on the host, and finds
// there the very root that the seccomp tier would have given the job. Its bundle
// starts the guest agent, which confines commands as that tier does. So the tiers
// differ in what stands between the job and the host, and in nothing else.
package oci

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/guest"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/jail"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/native"
)

// What a runtime with a kernel of its own gets beyond the job's limits.
const (
	bootMemoryMB = 1024 // until the agent answers
	// spareMemoryMB then covers the host's page tables and the like. The monitor
	// ends a job that stays in it.
	spareMemoryMB = 32
	// A lasting sandbox gets more, so that the monitor ends one command before the host ends all.
	lastingSpareMB = 384
	// One of the job's tasks can take many of the host's.
	ownTasks, tasksEach = 1024, 64
)

// programFolder is where a runtime finds itself in its jail.
const programFolder = "/runtime"

// A Runtime describes how to use one.
type Runtime struct {
	Tier capability.Tier
	// Name is what results call it.
	Name string
	// Program is its host path, and Beside names what it needs from the same folder.
	Program string
	Beside  []string
	// Folders and Devices are more host paths that it needs, where they exist.
	Folders, Devices []string
	// Flags go before its command, given whether the worker has only its own id.
	Flags func(oneID bool) []string
	// RunFlags go after it.
	RunFlags []string
	// CoveredFlags, unless nil, go before all for a job that is jail.Confinement.Covered.
	CoveredFlags func() []string
	// OwnKernel says that jobs do not run on the host's kernel.
	OwnKernel bool
}

type tier struct {
	Runtime
	host  *host.Host
	jails *jail.Builder
}

// New returns a tier. Only running a program shows whether it works here.
func New(h *host.Host, r Runtime) (tiers.Tier, error) {
	program, err := filepath.EvalSymlinks(r.Program)
	if err != nil {
		return nil, err
	}
	agent, err := guest.Self(agentName)
	if err != nil {
		return nil, fmt.Errorf("prepare the guest agent: %w", err)
	}
	own := []hostview.Share{{Path: path.Join(programFolder, r.Name), Source: program}}
	staged := &stage{host: h, agent: agent, copies: map[string]string{}}
	nested := &jail.Runtime{
		MountPoints: []string{guest.Folder}, Emptied: agent.Steering, Proxies: r.OwnKernel,
		Shares: func() ([]hostview.Share, error) {
			shares, err := staged.shares()
			return append(shares, own...), err
		},
		Files: func(writable bool, mounts []jail.Mount) map[string]string {
			return map[string]string{path.Join(bundleFolder, "config.json"): bundle(agent, writable, mounts, r.OwnKernel)}
		},
	}
	share := func(at, source string) {
		if source, err := filepath.EvalSymlinks(source); err == nil {
			own = append(own, hostview.Share{Path: at, Source: source})
		}
	}
	for _, name := range r.Beside {
		share(path.Join(programFolder, name), filepath.Join(filepath.Dir(program), name))
	}
	for _, folder := range r.Folders {
		share(folder, folder)
	}
	nested.Devices = slices.DeleteFunc(slices.Clone(r.Devices), func(device string) bool { return unix.Access(device, unix.F_OK) != nil })
	jails, err := jail.NewBuilder(h, nested)
	if err != nil {
		return nil, err
	}
	return &tier{r, h, jails}, nil
}

func (t *tier) Name() capability.Tier { return t.Tier }

func (t *tier) Close() error { return t.jails.Close() }

func (t *tier) Create(ctx context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	// Stopping and continuing its processes, as is done without, can hang gVisor.
	if t.OwnKernel && spec.Capability.Limits.MaxCPUs > 0 && !t.host.SchedulesCPU() {
		return nil, &tiers.Refusal{
			Reason: fmt.Sprintf("the %s tier cannot enforce max_cpus on a worker that has no cgroup for the CPU", t.Tier),
			Hint:   "give the worker one (see sbx doctor), or remove resource_limits.max_cpus",
		}
	}
	config, job, err := t.jails.Build(ctx, spec)
	if err != nil {
		return nil, err
	}
	limits, start := config.Limits, config.Dir
	config.Dir, config.Info.Enforcement = bundleFolder, append([]string{t.Runtime.Name}, config.Info.Enforcement...)
	if t.OwnKernel {
		config.OwnKernel, config.CapsTasks, job.Filter.Polled = true, true, false
		// gVisor leaves the command itself out of its user's count. With one id it
		// counts the agent's threads in, so then the agent's own count has to do.
		if job.MaxTasks = limits.MaxPIDs - 1; job.OneID {
			job.MaxTasks = 0
		}
		config.Limits = runtimeLimits(limits, bootMemoryMB)
		config.Limits.MaxCPUs = 0
	}
	outer, err := native.Open(config)
	if err != nil {
		return nil, err
	}
	inside := setup{Job: job, Dir: start, Bounds: outer.Account.Bounds(), OwnKernel: t.OwnKernel, Networked: spec.Networked()}
	runtime, conn, err := t.run(ctx, outer, &inside)
	if err != nil {
		return nil, err
	}
	guestConfig := guest.Config{Runtime: runtime, Conn: conn, Limits: limits}
	if t.OwnKernel { // the runtime has taken the doors and the niceness
		inside.Bounds, guestConfig.Combine = native.Bounds{Limits: &limits}, combine
	}
	guestConfig.Setup = inside
	sandbox, err := guest.Open(ctx, guestConfig)
	if err != nil {
		return nil, err
	}
	base, err := outer.Account.Rebase()
	if err == nil && t.OwnKernel {
		spare := int64(spareMemoryMB)
		if spec.Lasting {
			spare = lastingSpareMB
		}
		err = outer.Account.Tighten(runtimeLimits(limits, base>>20+spare), limits.MaxMemoryMB)
	}
	if err != nil {
		return nil, errors.Join(err, sandbox.Close())
	}
	return sandbox, nil
}

// combine takes the count of tasks from the job's own kernel, and all else from the host's.
func combine(outside, inside tiers.Usage) tiers.Usage {
	outside.Tasks, outside.TasksRefused = inside.Tasks, false
	return outside
}

func runtimeLimits(job capability.Limits, extraMB int64) capability.Limits {
	job.MaxMemoryMB, job.MaxPIDs = job.MaxMemoryMB+extraMB, ownTasks+tasksEach*min(job.MaxPIDs, 1<<20)
	return job
}

// run starts the runtime, and returns the connection on its standard streams. A
// kernel is under the job's limits as a whole. Otherwise the agent gets the doors,
// and stays outside, where the job cannot starve it.
func (t *tier) run(ctx context.Context, outer *native.Sandbox, inside *setup) (*guest.Runtime, guest.Pipes, error) {
	ours, theirs, err := pipes()
	if err != nil {
		return nil, ours, errors.Join(err, outer.Close())
	}
	defer theirs.Close() //nolint:errcheck // the runtime has copies
	args := slices.Concat([]string{path.Join(programFolder, t.Runtime.Name), "--root", jail.StateFolder}, t.Flags(inside.Job.OneID), []string{"run"}, t.RunFlags)
	if inside.Job.Covered && t.CoveredFlags != nil {
		args = slices.Insert(args, 1, t.CoveredFlags()...)
	}
	own, doors := native.Bounds{}, inside.Bounds.Doors
	if t.OwnKernel {
		own, doors = native.Bounds{Doors: doors, Nice: inside.Bounds.Nice}, nil
	} else if len(doors) > 0 {
		inside.Doors, args = len(doors), append(args, "--preserve-fds", fmt.Sprint(len(doors)))
	}
	outer.Confine = func(_ *launch.Stub, s *launch.Script) (*launch.Script, error) {
		own.Apply(s)
		s.Call("attach the agent's input", unix.SYS_DUP3, theirs.In, 0, 0)
		s.Call("attach the agent's output", unix.SYS_DUP3, theirs.Out, 1, 0)
		var aside []launch.Value // out of the way of each other
		for _, door := range doors {
			aside = append(aside, s.Call("copy a door", unix.SYS_FCNTL, door, unix.F_DUPFD_CLOEXEC, 64))
		}
		for i, door := range aside {
			s.Call("pass a door", unix.SYS_DUP3, door, firstDoor+i, 0)
		}
		return s, nil
	}
	runtime, err := guest.Run(ctx, outer, t.Runtime.Name, append(args, "sandbox"), []string{"PATH=/usr/bin:/bin", "XDG_RUNTIME_DIR=" + jail.StateFolder})
	if err != nil {
		_ = ours.Close()
	}
	return runtime, ours, err
}

func pipes() (ours, theirs guest.Pipes, err error) {
	if theirs.In, ours.Out, err = os.Pipe(); err != nil {
		return ours, theirs, err
	}
	if ours.In, theirs.Out, err = os.Pipe(); err != nil {
		return ours, theirs, errors.Join(err, theirs.In.Close(), ours.Out.Close())
	}
	_, _ = theirs.In.Fd(), theirs.Out.Fd() // which makes them block
	return ours, theirs, nil
}
