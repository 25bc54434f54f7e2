package firecracker

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/guest"
	"sbx/internal/tiers/seccomp"
)

const agentName = "in-machine"

// Paths in the guest. No caller's folder can be in /dev.
const (
	modulesMount = "/modules"
	rootMount    = "/dev/sbx/root"
	scratchMount = "/dev/sbx/scratch"
	sharesMount  = "/dev/sbx/shares"
)

// setup is what the agent is told. All machines wake up alike, so it brings the
// time and a seed.
type setup struct {
	Spec      tiers.Spec
	DiskSizes [3]int64
	Now       time.Time
	Seed      [64]byte
}

// The agent is the guest's first process. It takes over during initialisation, so
// that any binary that links this package can serve as its own.
func init() {
	if guest.IsAgent(agentName) && os.Getpid() == 1 {
		fmt.Fprintln(os.Stderr, "sbx agent:", serve())
		_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART) // which ends the VMM
		syscall.Exit(1)
	}
}

func serve() error {
	if err := errors.Join(loadModules(), leaveInitrd()); err != nil {
		return err
	}
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: agentPort}), unix.Listen(listener, 8))
	}
	if err != nil {
		return fmt.Errorf("listen on vsock: %w", err)
	}
	for {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
			continue
		} else if err != nil {
			return fmt.Errorf("accept on vsock: %w", err)
		}
		// The first only shows that the guest is up, and ends with the snapshot at the latest.
		go func() {
			conn := os.NewFile(uintptr(fd), "host")
			if _, err := conn.WriteString("\n"); err == nil {
				_ = guest.Serve(guest.Pipes{In: conn, Out: conn}, openInside) // the host sees it end
			}
			_ = conn.Close()
		}()
	}
}

func loadModules() error {
	modules, _ := filepath.Glob(modulesMount + "/*")
	for _, name := range modules {
		module, err := os.ReadFile(name)
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("load the module %s: %w", path.Base(name), err)
		}
	}
	return nil
}

// leaveInitrd moves to an empty root, since no sandbox can be made from the first.
func leaveInitrd() error {
	const next = "/next"
	err := mount("tmpfs", next, "tmpfs", 0, "mode=755")
	if err == nil {
		err = errors.Join(unix.Chdir(next), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), unix.Chdir("/"))
	}
	for _, m := range [][2]string{{"/proc", "proc"}, {"/dev", "devtmpfs"}, {"/sys", "sysfs"}, {"/sys/fs/cgroup", "cgroup2"}} {
		err = errors.Join(err, mount(m[1], m[0], m[1], 0, ""))
	}
	return err
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := errors.Join(os.MkdirAll(target, 0o755), unix.Mount(source, target, kind, flags, options)); err != nil {
		return fmt.Errorf("mount %s in the guest: %w", target, err)
	}
	return nil
}

func openInside(message []byte) (guest.Inside, error) {
	var s setup
	if err := json.Unmarshal(message, &s); err != nil {
		return nil, err
	}
	now := unix.NsecToTimespec(s.Now.UnixNano())
	if err := errors.Join(unix.ClockSettime(unix.CLOCK_REALTIME, &now), reseed(s.Seed[:])); err != nil {
		return nil, fmt.Errorf("set the guest's clock and randomness: %w", err)
	}
	if err := mountDisks(s.DiskSizes); err != nil {
		return nil, err
	}
	s.Spec.Image.Root = path.Join(rootMount, treeFolder)
	if caller := s.Spec.Caller; caller != nil && caller.Dir != "" {
		err := os.MkdirAll(caller.Dir, 0o755)
		if copied := path.Join(sharesMount, callerFolder); unix.Access(copied, unix.F_OK) == nil {
			err = mount(copied, caller.Dir, "", unix.MS_BIND, "")
		}
		if err != nil {
			return nil, err
		}
	}
	if s.Spec.Checkpoint != nil {
		s.Spec.Checkpoint.Open = openShared
	}
	if s.Spec.Handover != nil && unix.Access(path.Join(sharesMount, leftFile), unix.F_OK) == nil {
		s.Spec.Handover.From = sharedLeft{}
	}
	h, err := host.Open(host.Config{DataDir: scratchMount, CacheMB: largestDisk >> 20})
	if err != nil {
		return nil, err
	}
	if _, why := h.Limiter(); why != nil {
		return nil, fmt.Errorf("the guest's kernel has no cgroups for sbx: %w", why)
	}
	tier, err := seccomp.New(h)
	if err != nil {
		return nil, err
	}
	sandbox, err := tier.Create(context.Background(), s.Spec)
	if err != nil {
		return nil, err
	}
	return sandbox.(tiers.Lasting), nil
}

// reseed makes the kernel's generator start again from a seed.
func reseed(seed []byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	pool := binary.NativeEndian.AppendUint32(nil, uint32(8*len(seed))) // struct rand_pool_info
	pool = append(binary.NativeEndian.AppendUint32(pool, uint32(len(seed))), seed...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 {
		return errno
	}
	return unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0)
}

func mountDisks(sizes [3]int64) error {
	for i, target := range []string{rootMount, scratchMount, sharesMount} {
		if sizes[i] == emptyDisk {
			continue
		}
		device, flags, options := fmt.Sprintf("/dev/vd%c", 'a'+i), uintptr(unix.MS_RDONLY), ""
		if target == scratchMount {
			flags, options = 0, "noinit_itable,nobarrier"
		}
		if err := awaitSize(device, sizes[i]); err != nil {
			return err
		}
		if err := mount(device, target, "ext4", flags, options); err != nil {
			return err
		}
	}
	return nil
}

// awaitSize waits until the kernel has heard of a new disk. The host bounds that.
func awaitSize(device string, want int64) error {
	disk, err := os.Open(device)
	if err != nil {
		return fmt.Errorf("the guest's kernel finds no virtio disk: %w", err)
	}
	defer disk.Close()
	for {
		if size, err := disk.Seek(0, io.SeekEnd); err != nil || size == want {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}
