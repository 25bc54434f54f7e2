package landlock

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/filter"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/native"
	"sbx/internal/tiers/internal/steps"
)

type tier struct {
	host   *host.Host
	abi    abi
	filter filter.Program
	// threadsOnly is the filter for a job that may start no process.
	threadsOnly filter.Program
}

// New returns the tier, if the kernel has Landlock.
func New(h *host.Host) (tiers.Tier, error) { return newAtMost(h, newestABI) }

// newAtMost uses no more of Landlock than the given version has.
func newAtMost(h *host.Host, most abi) (tiers.Tier, error) {
	version, err := kernelABI()
	if err != nil {
		return nil, fmt.Errorf("the kernel offers no Landlock: %w", err)
	}
	t := &tier{host: h, abi: min(version, most)}
	gaps := filter.Gaps{Truncate: t.abi < abiTruncate, Signals: t.abi < abiScopes, Memory: h.Cgroups == nil}
	if t.filter, err = filter.Shared(gaps, false); err == nil {
		t.threadsOnly, err = filter.Shared(gaps, true)
	}
	return t, err
}

// Remedy says what would make the tier work on this machine.
func Remedy() string { return `use Linux 5.13 or later, with "landlock" in the boot parameter lsm=` }

func (*tier) Name() capability.Tier { return capability.TierLandlock }

func (*tier) Close() error { return nil }

func (t *tier) Create(_ context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	view, folders, err := t.resolve(spec)
	if err != nil {
		return nil, err
	}
	config, err := native.Shared(t.host, spec, folders.Start)
	if err != nil {
		return nil, err
	}
	config.Info.Enforcement = []string{"landlock", "seccomp"}
	// git gives up on a system configuration that it can see and not read.
	config.Info.Env = map[string]string{"GIT_CONFIG_NOSYSTEM": "1"}
	g := grants{view: view, folders: folders, sealed: spec.Capability.Filesystem.Mode == capability.NoFiles,
		scratch: []string{config.Info.Workspace, config.Info.Home, config.Info.Temp}, grader: config.Info.Grader}
	if err := g.check(); err != nil {
		return nil, config.Abandon(err)
	}
	guard := &supervisor{root: config.Init.Pid(), writable: g.writable()}
	config.Release = guard.close
	program := t.filter
	if decide.ForbidsSubprocess(spec.Capability) {
		program = t.threadsOnly
	}
	config.Confine = func(command *launch.Stub, s *launch.Script) (*launch.Script, error) {
		listener, err := t.confine(command, s, g, program)
		if err != nil {
			return nil, err
		}
		return command.Script(), guard.watch(listener)
	}
	return native.New(config)
}

// resolve works out what a spec shares, and refuses what needs a mount.
func (t *tier) resolve(spec tiers.Spec) (*hostview.View, hostview.Folders, error) {
	view, c := t.host.View, spec.Capability
	needsMounts := func(what, instead string) error {
		return &tiers.Refusal{
			Reason: "the landlock tier cannot give " + what,
			Hint:   instead + ", or use the seccomp tier (see sbx doctor)",
		}
	}
	if spec.Checkpoint != nil {
		return nil, hostview.Folders{}, tiers.NoCheckpoints()
	}
	if c.Workdir != "" {
		return nil, hostview.Folders{}, needsMounts("a job the workdir "+c.Workdir, "remove workdir and use $SBX_WORKSPACE")
	}
	if len(c.Filesystem.Mounts) > 0 {
		return nil, hostview.Folders{}, needsMounts("a host path another name", "remove filesystem_config.mounts")
	}
	if spec.Caller != nil {
		folders, err := view.Folders(c.Filesystem, spec.Caller)
		return view.WithProgram(spec.Caller.Program), folders, err
	}
	if c.Filesystem.Mode == capability.ReadWrite {
		return nil, hostview.Folders{}, needsMounts("a submitted job private copies of host folders (mode read_write)",
			"use mode read_only, in which $SBX_WORKSPACE, $TMPDIR and $HOME are writable")
	}
	return view, hostview.Folders{}, nil
}

// confine runs a command's script with the last steps added, and returns the
// descriptor on which its filter asks the supervisor.
func (t *tier) confine(command *launch.Stub, s *launch.Script, g grants, program filter.Program) (*os.File, error) {
	ruleset, err := g.ruleset(t.abi, command.Pid())
	if err != nil {
		return nil, err
	}
	defer ruleset.Close()
	steps.DropBoundingSet(s, 0)
	steps.DropCapabilities(s, 0)
	steps.NoNewPrivileges(s)
	s.Call("enter the Landlock domain", unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
	flags := unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	if t.abi >= abiRefer { // both came with Linux 5.19
		flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	s.Open("load the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, s.FilterArg(program))
	return command.Fetch(s)
}

// grants are the paths that one sandbox may use.
type grants struct {
	view    *hostview.View
	folders hostview.Folders
	scratch []string
	grader  string // the folder of a grader's files, or ""
	sealed  bool   // nothing else is writable
}

func (g grants) writable() (paths []string) {
	if g.grader != "" {
		paths = append(paths, g.grader)
	}
	if g.sealed {
		return paths
	}
	paths = append(paths, g.scratch...)
	for _, share := range g.folders.Writable {
		paths = append(paths, share.Source)
	}
	return paths
}

// check refuses a writable folder that holds a hidden one. Landlock can only
// add rights on the way down a tree.
func (g grants) check() error {
	for _, share := range g.folders.Writable {
		for _, hidden := range g.view.Hidden {
			if hostview.Within(share.Source, hidden) {
				return &tiers.Refusal{
					Reason: fmt.Sprintf("the landlock tier cannot make %s writable and hide %s in it", share.Path, hidden),
					Hint:   "list narrower writable_paths, or move the data directory with --data-dir",
				}
			}
		}
	}
	return nil
}
