package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/guest"
	"sbx/internal/tiers/internal/jail"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/native"
	"sbx/internal/tiers/internal/proctree"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/tiers/internal/steps"
)

const (
	agentName = "in-container"
	firstDoor = 3
)

// setup is what the agent is told.
type setup struct {
	Job    jail.Confinement
	Dir    string
	Bounds native.Bounds
	// Doors counts those of Bounds that the agent has from firstDoor on.
	Doors                int
	OwnKernel, Networked bool
}

// The agent takes over during initialisation, so that any binary that links this
// package can serve as its own.
func init() {
	if !guest.IsAgent(agentName) {
		return
	}
	conn, err := takeStreams()
	if err == nil {
		err = guest.Serve(conn, openInside)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sbx agent:", err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// takeStreams moves stdin and stdout out of the reach of the stubs.
func takeStreams() (guest.Pipes, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return guest.Pipes{}, err
	}
	defer null.Close()
	var files [2]*os.File
	for fd := range files {
		moved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			err = errors.Join(unix.SetNonblock(moved, true), unix.Dup3(int(null.Fd()), fd, 0))
		}
		if err != nil {
			return guest.Pipes{}, err
		}
		files[fd] = os.NewFile(uintptr(moved), "host")
	}
	return guest.Pipes{In: files[0], Out: files[1]}, nil
}

// inside is the sandbox as the agent has it. The job is in a PID namespace below
// the agent's, so that even as root it cannot name the agent.
type inside struct {
	*native.Runner
	setup
	sockets  *launch.Stub // which makes them
	loopback tiers.Loopback
}

func openInside(message []byte) (guest.Inside, error) {
	in := &inside{}
	if err := json.Unmarshal(message, &in.setup); err != nil {
		return nil, err
	}
	for i := range in.Doors {
		in.Bounds.Doors = append(in.Bounds.Doors, os.NewFile(uintptr(firstDoor+i), "door"))
	}
	if in.OwnKernel && in.Networked {
		if err := addSecondAddress(); err != nil {
			return nil, fmt.Errorf("give loopback a second address: %w", err)
		}
	}
	if in.OwnKernel {
		sealDevices()
		in.Bounds.ClockSlack = 32
	}
	launcher, err := launch.Start()
	if err != nil {
		return nil, err
	}
	in.sockets, in.Runner = launcher.Stub, &native.Runner{Dir: in.setup.Dir, OneScript: true}
	in.loopback = native.Loopback(in.sockets, nil)
	if !in.Job.OneID {
		in.Owner = &scratch.Owner{UID: in.Job.UID, GID: in.Job.GID}
	}
	in.Limit, in.Confine, in.Users = in.Bounds.Apply, in.Job.Apply, in.Job.Users(false)
	if in.Init, err = launcher.Fork(unix.CLONE_NEWPID); err != nil {
		return nil, err
	}
	s := in.Init.Script()
	s.Call("start a session", unix.SYS_SETSID)
	if refusesNoAutomount() {
		if err := mendNoAutomount(in.Init, s); err != nil {
			return nil, fmt.Errorf("trace the job, as this old gVisor needs: %w", err)
		}
	}
	options := "hidepid=2"
	if in.OwnKernel {
		options = "" // gVisor knows none
	}
	s.Call("mount /proc", unix.SYS_MOUNT, "proc", "/proc", "proc", 0, options)
	if in.Job.OneID { // the runtime needed that id for its root
		s.Call("create a user namespace", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
		steps.MapSelf(s, "/proc", scratch.Owner{UID: in.Job.UID, GID: in.Job.GID}, scratch.Owner{})
	}
	s.Call("hide from the job", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	in.Job.Bound(s)
	return in, in.Init.Run(s)
}

// sealDevices makes /dev read-only, unless this is an old gVisor, in which no device
// could then be written. What root puts there counts as its memory.
func sealDevices() {
	const again = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_NOSUID | unix.MS_NOEXEC
	if unix.Mount("", "/dev", "", again|unix.MS_RDONLY, "") == nil && os.WriteFile(os.DevNull, nil, 0) != nil {
		_ = unix.Mount("", "/dev", "", again, "") // else the probe fails
	}
}

func (*inside) Info() tiers.Info { return tiers.Info{} }

func (in *inside) Loopback() tiers.Loopback { return in.loopback }

func (in *inside) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	return native.Dial(ctx, in.sockets, port)
}

// Usage gives what the host cannot see from outside.
func (in *inside) Usage() (usage tiers.Usage, _ error) {
	running, largest := in.State()
	// gVisor counts into a command's size that of the agent, from which it was forked.
	if own := new(unix.Rusage); !in.OwnKernel || unix.Getrusage(unix.RUSAGE_SELF, own) == nil && largest > own.Maxrss<<10 {
		usage.PeakMemory = largest
	}
	if running && in.OwnKernel {
		usage.Tasks = proctree.CountTasks(in.Bounds.Limits.MaxPIDs+1) - 1 // less init
	}
	return usage, nil
}

func (in *inside) Start(ctx context.Context, cmd tiers.Command) (tiers.Process, error) {
	process, err := in.Runner.Start(ctx, cmd)
	if err != nil || !in.OwnKernel {
		return process, err
	}
	return selfInflicted{process}, nil
}

// selfInflicted is a command in a kernel where only the job could have ended its init.
type selfInflicted struct{ tiers.Process }

func (p selfInflicted) Wait() (tiers.Exit, error) {
	exit, err := p.Process.Wait()
	if err != nil {
		return tiers.Signaled(unix.SIGKILL), nil
	}
	return exit, nil
}
