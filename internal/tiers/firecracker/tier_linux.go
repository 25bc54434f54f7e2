package firecracker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/cache"
	"sbx/internal/tiers/internal/guest"
	"sbx/internal/tiers/internal/ids"
)

type tier struct {
	host            *host.Host
	ids             ids.Map
	program, format string // the paths of firecracker and of mkfs.ext4
	jailer          string // "" if there is none, or the worker is not root
	bootTimeout     time.Duration
}

// hinted is an error that says what to do about it.
type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error     { return h.error }
func (h hinted) ErrorHint() string { return h.hint }

var errNoProgram = hinted{errors.New("firecracker is not on PATH"), "install firecracker and jailer from a release of the Firecracker project, then: sbx prepare firecracker"}

type errNoBoot struct{ within time.Duration }

func (e errNoBoot) Error() string {
	return fmt.Sprintf("%s opens, but a guest did not come up on it within %s", kvmDevice, e.within)
}

// New returns the tier, once it has booted a guest. That is quick after the first
// time, and where it cannot be done takes as long as bootTimeout.
func New(ctx context.Context, h *host.Host, bootTimeout time.Duration) (tiers.Tier, error) {
	t := &tier{host: h, bootTimeout: bootTimeout, format: h.Find("mkfs.ext4")}
	var err error
	if t.ids, err = ids.Own(); err != nil {
		return nil, err
	}
	if t.program = h.Find("firecracker"); t.program == "" {
		return nil, errNoProgram
	}
	if t.program, err = filepath.EvalSymlinks(t.program); err != nil {
		return nil, err
	}
	if t.ids != ids.One {
		t.jailer = h.Find("jailer")
	}
	if err := unix.Access(kvmDevice, unix.R_OK|unix.W_OK); err != nil {
		return nil, hinted{fmt.Errorf("cannot use %s: %w", kvmDevice, err), "turn on hardware virtualization, and join the group kvm: sudo usermod -aG kvm $USER"}
	}
	if t.format == "" {
		return nil, hinted{errors.New("mkfs.ext4 is not on PATH"), "sudo apt-get install e2fsprogs"}
	}
	p, err := loadPrepared(h)
	if err != nil {
		return nil, err
	}
	booted := filepath.Join(p.dir, bootedFile)
	snapshot, err := t.snapshot(ctx, p, shapeFor(capability.Default().Limits))
	if err != nil {
		if ctx.Err() == nil {
			_ = os.Remove(booted) // it need not be there
		}
		return nil, err
	}
	snapshot.Release()
	return t, os.WriteFile(booted, nil, 0o600)
}

func (*tier) Name() capability.Tier { return capability.TierFirecracker }

// BootTimeout implements tiers.Booter.
func (t *tier) BootTimeout() time.Duration { return t.bootTimeout }

func (*tier) Close() error { return nil }

func (t *tier) Create(ctx context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	shared, err := planShares(t.host.View, spec)
	if err != nil {
		return nil, err
	}
	p, err := loadPrepared(t.host)
	if err != nil {
		return nil, errors.New(err.Error()) // which is no refusal of this job
	}
	limits, s := spec.Capability.Limits, shapeFor(spec.Capability.Limits)
	snapshot, err := t.snapshot(ctx, p, s)
	if err != nil {
		return nil, err
	}
	defer snapshot.Release() // what the VMM has mounted stays
	root, disk := p.Root, filepath.Join(p.dir, rootDisk)
	if spec.Image != nil {
		entry, err := t.imageDisk(ctx, spec.Image)
		if err != nil {
			return nil, err
		}
		defer entry.Release()
		root, disk = *spec.Image, filepath.Join(entry.Dir, rootDisk)
	}
	if spec.Checkpoint != nil {
		if shared.checkpoint, err = t.fetch(ctx, spec.Checkpoint); err != nil {
			return nil, err
		}
		defer shared.checkpoint.Release()
	}
	if spec.Handover != nil && spec.Handover.From != nil {
		if shared.left, err = t.fetchLeft(ctx, spec.Handover); err != nil {
			return nil, err
		}
		defer shared.left.Release()
	}

	v, err := t.newVMM(s, limits)
	if err != nil {
		return nil, err
	}
	v.binds = []bind{{source: snapshot.Dir, name: snapshotFolder}, {source: disk, name: rootDisk}}
	inside := setup{Spec: shared.spec}
	inside.Spec.Image, inside.Spec.Capability.Limits.MaxCPUs = &root, 0 // the host caps the rate
	if inside.DiskSizes, err = v.makeDisks(ctx, disk, shared); err != nil {
		return nil, v.config.Abandon(err)
	}
	if err := v.run(ctx); err != nil {
		return nil, err
	}
	return v.open(ctx, inside, limits, shared.unpacked())
}

// imageDisk returns the cache's entry with the root disk of an image.
func (t *tier) imageDisk(ctx context.Context, image *tiers.Image) (*cache.Entry, error) {
	entry, err := t.host.Cache.Get(ctx, "disk-"+strings.TrimPrefix(image.Digest, "sha256:"), func(dir string) (int64, error) {
		return writeDisk(ctx, filepath.Join(dir, rootDisk), min(t.host.Cache.Most, largestDisk/4), nil, func(disk *packer) error { return disk.addImage(image.Root) })
	})
	if err != nil {
		return nil, fmt.Errorf("make a disk of the image: %w", err)
	}
	return entry, nil
}

// makeDisks makes those that are the job's own, and returns the sizes of all.
func (v *vmm) makeDisks(ctx context.Context, root string, shared *shares) (sizes [3]int64, _ error) {
	info, err := os.Stat(root)
	if err != nil {
		return sizes, err
	}
	// The size of this disk is the hard limit. It leaves the job room to be seen over its own.
	limitMB := min(shared.spec.Capability.Limits.MaxDiskMB, largestDisk>>20) + shared.unpacked()>>20
	sizes = [3]int64{info.Size(), (limitMB + limitMB/8 + 32) << 20, emptyDisk}
	if err := v.newDisk(scratchDisk, sizes[1]); err != nil {
		return sizes, err
	}
	// No journal, as it is thrown away, and nothing that an older guest would not know.
	const features = "none,dir_index,dir_nlink,ext_attr,extent,extra_isize,filetype,flex_bg,huge_file,large_file,sparse_super,uninit_bg"
	output, err := exec.CommandContext(ctx, v.format, "-qF", "-b4096", "-i4096", "-I256", "-m0", "-O", features,
		"-E", "lazy_itable_init=1,nodiscard", v.path(scratchDisk)).CombinedOutput()
	if err != nil {
		return sizes, fmt.Errorf("mkfs.ext4: %w: %s", err, output)
	}
	if len(shared.sources) == 0 && shared.checkpoint.Entry == nil && shared.left.Entry == nil {
		return sizes, v.newDisk(sharesDisk, emptyDisk)
	}
	sizes[2], err = shared.write(ctx, v.path(sharesDisk), v.host.View.Hidden)
	return sizes, err
}

// open restores the machine and has its agent make the sandbox.
func (v *vmm) open(ctx context.Context, inside setup, limits capability.Limits, restored int64) (tiers.Sandbox, error) {
	starting, cancel := context.WithTimeoutCause(ctx, v.bootTimeout, errNoBoot{v.bootTimeout})
	defer cancel()
	config := guest.Config{Runtime: v.Runtime, Limits: limits, Restored: restored}
	err := v.restore(starting)
	if err == nil {
		config.Conn, err = v.dialAgent(starting)
	}
	if err != nil {
		return nil, errors.Join(v.explain(starting, err), v.Close())
	}
	_, _ = rand.Read(inside.Seed[:]) // it never fails
	inside.Now = time.Now()
	config.Setup = inside
	// The host counts CPU time, and bounds memory and disk. How much of those is in use only the guest can tell.
	config.Combine = func(host, guest tiers.Usage) tiers.Usage {
		guest.CPU, guest.HostFull, guest.OutOfMemory = host.CPU, host.HostFull, guest.OutOfMemory || host.OutOfMemory
		return guest
	}
	config.Describe = func(host, guest tiers.Info) tiers.Info {
		guest.Enforcement = host.Enforcement
		return guest
	}
	sandbox, err := guest.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	capped := v.config.Limits
	capped.MaxCPUs = limits.MaxCPUs
	if _, err = v.Account.Rebase(); err == nil {
		err = v.Account.Tighten(capped, limits.MaxMemoryMB)
	}
	if err != nil {
		return nil, errors.Join(err, sandbox.Close())
	}
	return sandbox, nil
}
