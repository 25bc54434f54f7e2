package hyperlight

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"strings"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/layer"
)

// inWorkspace returns the place in the jail of one that is named as a guest would.
func (b *sandbox) inWorkspace(place tiers.Place) (tiers.Place, error) {
	workspace, at := b.Info().Workspace, place.Path
	if !path.IsAbs(at) {
		at = path.Join(workspace, at)
	}
	top, rest, _ := strings.Cut(path.Clean(at)[1:], "/")
	if top != "input" && top != "output" && "/"+top != workspace {
		return place, &tiers.Refusal{Reason: fmt.Sprintf("a sandbox of the hyperlight tier has no %s", place.Path), Hint: "its files are in /input and /output, which are both its working folder"}
	}
	if rest = path.Join(workspace, rest); strings.HasSuffix(place.Path, "/") {
		rest += "/"
	}
	place.Path = rest
	return place, nil
}

func (b *sandbox) Get(ctx context.Context, from tiers.Place, archive io.Writer) error {
	from, err := b.inWorkspace(from)
	if err != nil {
		return err
	}
	return b.Sandbox.Get(ctx, from, archive)
}

func (b *sandbox) Put(ctx context.Context, to tiers.Place, archive io.Reader, room int64) error {
	to, err := b.inWorkspace(to)
	if err != nil {
		return err
	}
	return b.Sandbox.Put(ctx, to, archive, room)
}

// unpack copies the workspace of a checkpoint, which is all that a guest could see of it.
func (b *sandbox) unpack(ctx context.Context, c *tiers.Checkpoint) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := b.writeAll(ctx, tar.NewReader(r))
		_, _ = io.Copy(io.Discard, r) // a wrong digest explains more than this does
		written <- err
	}()
	_, err := layer.Copy(ctx, w, c, math.MaxInt64/2)
	_ = w.CloseWithError(err)
	if failure := <-written; err == nil && failure != nil {
		return fmt.Errorf("%w: %w", tiers.ErrBadCheckpoint, failure)
	}
	return err
}

func (b *sandbox) writeAll(ctx context.Context, archive *tar.Reader) error {
	files, err := b.Files()
	prefix, room := b.Info().Workspace+"/", b.job.Limits.MaxDiskMB<<20
	for err == nil {
		var header *tar.Header
		if header, err = archive.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			break
		}
		name, wanted := strings.CutPrefix(path.Join("/", header.Name), prefix)
		if err = nil; !wanted {
			continue
		}
		content := &io.LimitedReader{R: archive, N: max(room-tiers.SmallestFile, 0)}
		switch header.Typeflag {
		case tar.TypeReg, tar.TypeDir:
			err = b.WriteFile(ctx, name, header.FileInfo().Mode(), content)
		case tar.TypeSymlink:
			err = b.WriteFile(ctx, name, fs.ModeSymlink, strings.NewReader(header.Linkname))
		case tar.TypeLink:
			if first, missing := files.Open(strings.TrimPrefix(path.Join("/", header.Linkname), prefix)); missing == nil {
				content.R = first
				err = errors.Join(b.WriteFile(ctx, name, header.FileInfo().Mode(), content), first.Close())
			}
		}
		if room = content.N; room == 0 {
			return errors.New("its workspace is larger than max_disk_mb")
		}
	}
	return err
}
