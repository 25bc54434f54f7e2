package firecracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/guest"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/native"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/tiers/internal/steps"
	"sbx/internal/visible"
)

// Names in the root of a VMM. A snapshot remembers them.
const (
	apiSocket, agentSocket            = "api.sock", "agent.sock"
	rootDisk, scratchDisk, sharesDisk = "root.disk", "scratch.disk", "shares.disk"
	kernelFile, initrdFile            = "kernel", "initrd"
	snapshotFolder                    = "snapshot"
	vmID                              = "sandbox"
)

const (
	// What the VMM may take of the host beyond its guest's memory and processors.
	vmmMemoryMB, vmmTasks = 96, 128
	kvmDevice             = "/dev/kvm"
)

// A vmm is the Firecracker process of one machine. It has namespaces and a root of
// its own, no capabilities, and under root a user that owns nothing on the host.
// It keeps its own seccomp filters.
type vmm struct {
	*tier
	root   string // the host path of its root
	config native.Config
	binds  []bind

	*guest.Runtime // once it runs
	dir            *os.File
}

// A bind shows a host path in the root.
type bind struct {
	source, name string
	writable     bool
}

// newVMM makes the root. Call run, or Abandon on its config.
func (t *tier) newVMM(s shape, job capability.Limits) (*vmm, error) {
	limits := job
	limits.MaxMemoryMB, limits.MaxPIDs, limits.MaxCPUs = s.memoryMB+vmmMemoryMB, s.cpus+vmmTasks, 0
	v := &vmm{tier: t, config: native.Config{Host: t.host, Limits: limits, Dir: "/", CapsTasks: true}}
	v.config.Info.Enforcement = []string{"kvm", "seccomp"}
	var err error
	if v.config.Scratch, err = t.host.NewScratch(nil); err != nil {
		return nil, err
	}
	v.root = filepath.Join(v.config.Scratch.Path, filepath.Base(t.program), vmID, "root") // where the jailer wants it
	if err := errors.Join(os.MkdirAll(v.path("dev"), 0o700), t.give(v.root)); err != nil {
		return nil, v.config.Abandon(err)
	}
	return v, nil
}

// Close ends the process and removes its root.
func (v *vmm) Close() error { return v.Runtime.Close() }

func (v *vmm) path(name string) string { return filepath.Join(v.root, name) }

// connect reaches a socket in the root, by a path that is short enough for one. It holds
// the folder open meanwhile, lest a late call find another machine's under that number.
func (v *vmm) connect(ctx context.Context, name string) (conn net.Conn, err error) {
	dir, err := v.dir.SyscallConn()
	if err != nil {
		return nil, err
	}
	closed := dir.Control(func(fd uintptr) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", fd, name))
	})
	return conn, cmp.Or(closed, err)
}

// give makes the VMM's user the owner of a host path.
func (t *tier) give(path string) error {
	if t.ids == ids.One {
		return nil
	}
	id, _ := t.ids.Host(ids.Nobody)
	return os.Lchown(path, id, id)
}

// newDisk makes an empty file that takes no room.
func (v *vmm) newDisk(name string, size int64) error {
	at := v.path(name)
	return errors.Join(os.WriteFile(at, nil, 0o600), os.Truncate(at, size), v.give(at))
}

// run starts the process, or cleans up.
func (v *vmm) run(ctx context.Context) (err error) {
	if v.dir, err = os.Open(v.root); err != nil {
		return v.config.Abandon(err)
	}
	v.config.Release = func() { _ = v.dir.Close() }
	if err := v.isolate(); err != nil {
		return v.config.Abandon(err)
	}
	id, _ := v.ids.Host(ids.Nobody)
	args := []string{"/" + filepath.Base(v.program), "--api-sock", "/" + apiSocket, "--level", "Error"}
	if v.jailer != "" {
		v.config.Info.Enforcement = []string{"kvm", "jailer", "seccomp"}
		args = append([]string{
			v.jailer, "--id", vmID, "--uid", fmt.Sprint(id), "--gid", fmt.Sprint(id),
			"--exec-file", v.program, "--chroot-base-dir", v.config.Scratch.Path, "--",
		}, args[1:]...)
	}
	outer, err := native.Open(v.config)
	if err != nil {
		return err
	}
	outer.Confine = func(_ *launch.Stub, s *launch.Script) (*launch.Script, error) {
		bounds := outer.Account.Bounds()
		bounds.Limits = nil
		if bounds.Apply(s); v.jailer != "" {
			return s, nil
		}
		steps.DropBoundingSet(s, 0)
		if v.ids != ids.One {
			steps.Become(s, id, id)
		}
		steps.DropCapabilities(s, 0)
		steps.NoNewPrivileges(s)
		return s, nil
	}
	v.Runtime, err = guest.Run(ctx, outer, "firecracker", args, nil)
	return err
}

// isolate forks the init of the VMM, and has it mount the root. Without the jailer
// it also does the jailer's part.
func (v *vmm) isolate() (err error) {
	flags := unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if v.ids == ids.One {
		flags |= unix.CLONE_NEWUSER
	}
	if v.config.Init, err = v.host.Fork(flags); err != nil {
		return fmt.Errorf("create namespaces: %w", err)
	}
	s := v.config.Init.Script()
	if steps.Sacrifice(s, "/proc"); v.ids == ids.One {
		steps.MapSelf(s, "/proc", scratch.Owner{}, scratch.Owner{UID: os.Geteuid(), GID: os.Getegid()})
	}
	s.Call("make mounts private", unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
	steps.Bind(s, v.root, v.root, 0)
	if v.ids != ids.One { // the data directory may allow no devices
		s.Call("mount /dev", unix.SYS_MOUNT, "tmpfs", v.path("dev"), "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=755,size=64k")
	}
	if v.jailer == "" {
		if err := v.furnish(s); err != nil {
			return err
		}
	}
	for _, b := range v.binds {
		if err := mountPoint(b.source, v.path(b.name)); err != nil {
			return err
		}
		if steps.Bind(s, b.source, v.path(b.name), unix.MS_REC); !b.writable {
			steps.Seal(s, v.path(b.name))
		}
	}
	if v.jailer == "" {
		s.Call("enter the new root", unix.SYS_CHDIR, v.root)
		steps.Pivot(s)
	}
	return v.config.Init.Run(s)
}

func mountPoint(source, at string) error {
	if info, err := os.Stat(source); err != nil {
		return err
	} else if info.IsDir() {
		return os.Mkdir(at, 0o755)
	}
	return os.WriteFile(at, nil, 0o600)
}

// furnish gives the root the program, any libraries that it needs, and KVM.
func (v *vmm) furnish(s *launch.Script) error {
	v.binds = append(v.binds, bind{source: v.program, name: filepath.Base(v.program)})
	for _, system := range visible.SystemFolders {
		if _, err := os.Stat(system); err == nil && path.Dir(system) == "/" {
			v.binds = append(v.binds, bind{source: system, name: system})
		}
	}
	if v.ids == ids.One {
		v.binds = append(v.binds, bind{kvmDevice, kvmDevice, true})
		return nil
	}
	var st unix.Stat_t
	s.Call("clear the umask", unix.SYS_UMASK, 0)
	err := unix.Stat(kvmDevice, &st)
	s.Call("make "+kvmDevice, unix.SYS_MKNODAT, unix.AT_FDCWD, v.path(kvmDevice), unix.S_IFCHR|0o666, st.Rdev)
	return err
}

// explain says why a machine did not come up.
func (v *vmm) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err = v.Explain(err); errors.As(err, new(errNoBoot)) {
		return hinted{err, "use a machine with working hardware virtualization; a virtual one needs it nested. If this one is only slow, set SBX_BOOT_TIMEOUT"}
	} else if errors.Is(err, tiers.ErrLost) {
		return hinted{err, "check that firecracker runs here, and that the kernel has virtio-mmio, virtio-blk, vsock, ext4, overlayfs and cgroups"}
	}
	return err
}
