package firecracker

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"
	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/tiers/internal/cache"
	"sbx/internal/tiers/internal/guest"
)

const (
	// A machine has memory for the job's limit, for its kernel's tables, and for
	// that kernel and the agent. It comes in steps, as each size needs a snapshot.
	guestMemoryMB, memoryStepMB = 192, 128
	mostCPUs                    = 32 // Firecracker's own bound

	// emptyDisk is the size of a disk that has nothing on it.
	emptyDisk = 4096

	commandLine = "console=ttyS0 loglevel=3 reboot=k panic=-1 i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd"
)

// A shape is all in which the machines of one worker differ until they get their disks.
type shape struct{ memoryMB, cpus int64 }

func shapeFor(limits capability.Limits) shape {
	memoryMB := limits.MaxMemoryMB
	if host := new(unix.Sysinfo_t); unix.Sysinfo(host) == nil {
		memoryMB = min(memoryMB, int64(host.Totalram)*int64(host.Unit)>>20)
	}
	memoryMB += memoryMB/32 + guestMemoryMB
	s := shape{(memoryMB + memoryStepMB - 1) / memoryStepMB * memoryStepMB, min(int64(runtime.NumCPU()), mostCPUs)}
	if limits.MaxCPUs > 0 {
		s.cpus = min(s.cpus, int64(math.Ceil(limits.MaxCPUs)))
	}
	return s
}

// snapshot returns that of a shape, and boots a machine for it if need be. One is
// good only for the same programs, and until the host restarts.
func (t *tier) snapshot(ctx context.Context, p *prepared, s shape) (*cache.Entry, error) {
	hostBoot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	identity := fmt.Append(hostBoot, p.dir, s)
	for _, program := range []string{t.program, "/proc/self/exe"} {
		info, err := os.Stat(program)
		if err != nil {
			return nil, err
		}
		identity = fmt.Append(identity, info.Size(), info.ModTime().UnixNano())
	}
	return t.host.Cache.Get(ctx, fmt.Sprintf("snapshot-%x", sha256.Sum256(identity)), func(dir string) (int64, error) {
		if err := t.bootAndSave(ctx, p, s, dir); err != nil {
			return 0, err
		}
		var memory unix.Stat_t
		err := unix.Stat(filepath.Join(dir, path.Base(memoryFile)), &memory)
		return memory.Blocks * 512, err
	})
}

func (t *tier) bootAndSave(ctx context.Context, p *prepared, s shape, dir string) (err error) {
	agent, err := guest.Self(agentName)
	if err != nil {
		return err
	}
	v, err := t.newVMM(s, capability.Default().Limits)
	if err != nil {
		return err
	}
	v.binds = []bind{{source: filepath.Join(p.dir, kernelFile), name: kernelFile}, {dir, snapshotFolder, true}}
	err = errors.Join(t.give(dir), writeInitrd(v.path(initrdFile), agent, filepath.Join(p.dir, modulesName)), t.give(v.path(initrdFile)))
	for _, disk := range disks {
		err = errors.Join(err, v.newDisk(disk, emptyDisk))
	}
	if err != nil {
		return v.config.Abandon(err)
	}
	if err := v.run(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.Close()) }()

	ctx, cancel := context.WithTimeoutCause(ctx, t.bootTimeout, errNoBoot{t.bootTimeout})
	defer cancel()
	words := slices.Concat([]string{commandLine, "rdinit=" + agent.Args[0]}, agent.Env)
	if len(agent.Args) > 1 {
		words = append(append(words, "--"), agent.Args[1:]...)
	}
	if err = v.boot(ctx, s, strings.Join(words, " ")); err == nil {
		var conn io.Closer
		if conn, err = v.dialAgent(ctx); err == nil {
			err = conn.Close()
		}
	}
	if err == nil {
		err = v.save(ctx)
	}
	if err != nil {
		return v.explain(ctx, err)
	}
	return nil
}

// writeInitrd makes the guest's first root: the agent and the kernel's modules.
func writeInitrd(at string, agent guest.Binary, modules string) error {
	file, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	archive := cpio.NewWriter(buffered)
	for _, dir := range []string{path.Dir(guest.Folder), guest.Folder, modulesMount} {
		err = errors.Join(err, archive.WriteHeader(&cpio.Header{Name: dir[1:], Mode: cpio.TypeDir | 0o755}))
	}
	add := func(name, source string) {
		content, readErr := os.ReadFile(source)
		headErr := archive.WriteHeader(&cpio.Header{Name: name[1:], Mode: cpio.TypeReg | 0o755, Size: int64(len(content))})
		_, writeErr := archive.Write(content)
		err = errors.Join(err, readErr, headErr, writeErr)
	}
	for name, source := range agent.Files {
		add(path.Join(guest.Folder, name), source)
	}
	entries, listErr := os.ReadDir(modules)
	for _, entry := range entries {
		add(path.Join(modulesMount, entry.Name()), filepath.Join(modules, entry.Name()))
	}
	return errors.Join(err, listErr, archive.Close(), buffered.Flush(), file.Close())
}
