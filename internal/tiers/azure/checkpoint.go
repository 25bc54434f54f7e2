package azure

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
	"sbx/internal/tiers/internal/layer"
)

// Checkpoints are archives in sbx's own format. The service's snapshots would start with
// no labels and no egress policy of their own, and cost money after their checkpoint is gone.

func sharedFolders() []string { return []string{"/tmp", "/var/tmp"} }

// saved lists the folders whose content a checkpoint holds.
func (b *sandbox) saved() []string { return append(sharedFolders(), b.info.Home, b.info.Workspace) }

// beneath reports whether a clean absolute path lies in one of some folders.
func beneath(folders []string, p string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(p, folder+"/") })
}

// walk visits what the job has in some folders. That may take so much more space than it started with.
func (b *sandbox) walk(ctx context.Context, folders []string, room int64, visit visitor) error {
	if err := b.flush(ctx); err != nil {
		return err
	}
	room += b.inherited
	err := b.pull(ctx, request{"op": "save", "folders": folders}, func(e entry, content io.Reader) error {
		inside := func(p []byte) bool { return path.Clean(string(p)) == string(p) && beneath(folders, string(p)) }
		if _, known := tarKinds()[e.Kind]; !known || !inside(e.Name) || e.Kind == kindHardLink && !inside(e.Target) {
			return fmt.Errorf("%w: %.100q is not what was asked for", tiers.ErrUnsavable, e.Name)
		}
		cost := max(e.Size, tiers.SmallestFile)
		if err := layer.Fits(&tar.Header{Name: string(e.Name[1:])}, cost, room); err != nil {
			return err
		}
		room -= cost
		return visit(e, content)
	})
	if failure, ok := errors.AsType[*keeper.Failure](err); ok && failure.Errno == "ENAMETOOLONG" {
		return fmt.Errorf("%w: %s", tiers.ErrUnsavable, failure.Error())
	}
	return err
}

// Save implements tiers.Saver.
func (b *sandbox) Save(ctx context.Context, archive io.Writer) error {
	buffered := bufio.NewWriterSize(archive, 1<<18)
	s := saving{box: b, out: tar.NewWriter(buffered), written: map[string]bool{"/": true}}
	if err := b.walk(ctx, b.saved(), b.limits.MaxDiskMB*mebibyte, s.write); err != nil {
		return err
	}
	return errors.Join(s.out.Close(), buffered.Flush())
}

type saving struct {
	box     *sandbox
	out     *tar.Writer
	written map[string]bool // of folders
}

func (s saving) write(e entry, content io.Reader) error {
	at := string(e.Name)
	if err := s.leadTo(path.Dir(at)); err != nil {
		return err
	}
	h := layer.Header(at, tarKinds()[e.Kind], layer.Owner{UID: nobody, GID: nobody, Mode: uint32(e.Mode)}, time.Unix(0, e.Time))
	switch h.Size, h.Linkname = e.Size, string(e.Target); e.Kind {
	case kindFolder:
		h.Name, s.written[at] = h.Name+"/", true
	case kindHardLink:
		h.Linkname = h.Linkname[1:]
	}
	if err := s.out.WriteHeader(h); err != nil {
		return err
	}
	_, err := io.CopyN(s.out, io.MultiReader(content, zeros{}), e.Size) // it may have shrunk
	return err
}

// leadTo writes a folder that is not of the job's making, and those above it.
func (s saving) leadTo(folder string) error {
	if s.written[folder] {
		return nil
	}
	if err := s.leadTo(path.Dir(folder)); err != nil {
		return err
	}
	owner := layer.Owner{Mode: 0o755}
	if slices.Contains(sharedFolders(), folder) {
		owner.Mode = 0o1777
	} else if slices.Contains(s.box.saved(), folder) {
		owner.UID, owner.GID = nobody, nobody
	}
	h := layer.Header(folder, tar.TypeDir, owner, time.Unix(0, 0))
	h.Name, s.written[folder] = h.Name+"/", true
	return s.out.WriteHeader(h)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
