package firecracker

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/visible"
)

// callerFolder is where the disk of shares has the folder of a local command.
const callerFolder = "caller"

// A guest can share no folder with its host. It gets copies on a disk of their
// own, made as it starts, so only what is read-only can be granted.
type shares struct {
	sources []share
	// spec is the job's, with its mounts leading to that disk.
	spec             tiers.Spec
	checkpoint, left archive
}

// unpacked returns the room that the archives take on the guest's scratch disk.
func (s *shares) unpacked() int64 {
	if s.left.Entry != nil { // and the folders of the checkpoint are made twice
		return s.left.unpacked + 2*s.checkpoint.unpacked
	}
	return s.checkpoint.unpacked
}

// A share has its path on that disk.
type share struct {
	hostview.Share
	seenAt string // by the job
}

func planShares(view *hostview.View, spec tiers.Spec) (*shares, error) {
	c := *spec.Capability
	if spec.Caller != nil && c.Filesystem.Mode == capability.ReadWrite {
		return nil, &tiers.Refusal{
			Reason: "the firecracker tier cannot let a command write to host folders (mode read_write)",
			Hint:   "use the gvisor tier, or submit a job, whose writable paths are its own, and bring files back as artifacts",
		}
	}
	mounts, err := view.Mounts(spec)
	if err != nil {
		return nil, err
	}
	s := &shares{spec: spec}
	c.Filesystem.Mounts, s.spec.Capability, s.spec.AllowedPaths = nil, &c, []string{sharesMount}
	for i, m := range mounts {
		if m.Writable {
			return nil, &tiers.Refusal{Reason: "the firecracker tier cannot let a job write to host paths", Hint: "use the gvisor tier, or bring files back as artifacts"}
		}
		s.sources = append(s.sources, share{hostview.Share{Path: fmt.Sprint(i), Source: m.Source}, m.Path})
		c.Filesystem.Mounts = append(c.Filesystem.Mounts, capability.Mount{Host: path.Join(sharesMount, fmt.Sprint(i)), Path: m.Path})
	}
	if spec.Caller != nil {
		folders, err := view.Folders(c.Filesystem, spec.Caller)
		if err != nil {
			return nil, err
		}
		s.spec.Caller = &tiers.Caller{Dir: folders.Start, Home: spec.Caller.Home}
		if folders.Readable != "" && !hostview.WithinAny(visible.SystemFolders, folders.Readable) {
			s.sources = append(s.sources, share{hostview.Share{Path: callerFolder, Source: folders.Readable}, folders.Readable})
		}
	}
	return s, nil
}

// write makes the disk, and returns its size.
func (s *shares) write(ctx context.Context, at string, hidden []string) (int64, error) {
	limit := s.spec.Capability.Limits.MaxDiskMB
	size, err := writeDisk(ctx, at, min(limit<<20, largestDisk/4)+max(s.checkpoint.size, tiers.SmallestFile)+max(s.left.size, tiers.SmallestFile), hidden, func(disk *packer) error {
		for name, a := range map[string]archive{archiveFile: s.checkpoint, leftFile: s.left} { // first, so that they take the room that was added for them
			if a.Entry == nil {
				continue
			}
			if err := disk.addHost(path.Join(a.Dir, archiveFile), name, true); err != nil {
				return err
			}
		}
		denial, hides := hostview.NewDenial(s.spec.Capability), decide.HidesDotFiles(s.spec.Capability)
		for _, share := range s.sources {
			disk.withholds = func(at string, folder bool) bool {
				rel := strings.TrimPrefix(at, share.Path)
				return hides && strings.Contains(rel, "/.") || denial.Denies(path.Join(share.seenAt, rel), folder)
			}
			if err := disk.addHost(share.Source, share.Path, true); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errNoRoom) {
		err = &tiers.Refusal{
			Reason: fmt.Sprintf("the firecracker tier copies the current folder of sbx run and a job's mounts, and they hold more than max_disk_mb, %d MiB", limit),
			Hint:   "share a smaller folder, or raise resource_limits.max_disk_mb",
		}
	}
	return size, err
}
