package azure

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
	"sbx/internal/tiers/internal/layer"
	"sbx/internal/tiers/internal/scratch"
)

// inherit gives a new sandbox the files of its checkpoint and of its handover.
func (b *sandbox) inherit(ctx context.Context, spec tiers.Spec) error {
	b.staged.kinds = map[string]string{}
	checkpoint, handed := spec.Checkpoint, []string(nil)
	if h := spec.Handover; h != nil && h.From != nil {
		if handed = h.Folders; h.Whole() {
			checkpoint, handed = nil, h.From.(*sandbox).saved()
		}
	}
	if checkpoint == nil && handed == nil {
		return nil
	}
	err := b.push(ctx, request{"op": "restore"}, func(yield visitor) error {
		yield = b.noting(yield)
		if checkpoint != nil {
			if err := b.unpack(ctx, checkpoint, yield); err != nil {
				return err
			}
		}
		if handed == nil {
			return nil
		}
		return takeOver(ctx, spec.Handover, handed, yield)
	})
	if failure, ok := errors.AsType[*keeper.Failure](err); ok && failure.Unwrap() != nil {
		return fmt.Errorf("%w: %s", tiers.ErrBadCheckpoint, failure.Error())
	} else if err != nil {
		return err
	}
	return b.warden.order(order{Do: "inherit"})
}

// noting keeps account of the entries that a sandbox starts with.
func (b *sandbox) noting(yield visitor) visitor {
	return func(e entry, content io.Reader) error {
		b.inherited += max(e.Size, tiers.SmallestFile)
		if rest, ok := strings.CutPrefix(string(e.Name), cmp.Or(b.info.Grader, b.info.Workspace)+"/"); ok {
			top, _, _ := strings.Cut(rest, "/")
			b.staged.kinds[top] = ""
		}
		return yield(e, content)
	}
}

// unpack yields the entries of a checkpoint.
func (b *sandbox) unpack(ctx context.Context, c *tiers.Checkpoint, yield visitor) error {
	saved := b.saved()
	return layer.Read(ctx, c, func(h *tar.Header, content io.Reader) error {
		at := path.Clean("/" + h.Name)
		e := entryOf(h, at)
		if e.Kind == kindHardLink {
			e.Target = []byte(path.Clean("/" + h.Linkname))
		}
		switch {
		case e.Kind == "", e.Kind == kindFolder && !beneath(saved, at):
			return nil
		case !beneath(saved, at), e.Kind == kindHardLink && !beneath(saved, string(e.Target)):
			return &tiers.Refusal{
				Reason: fmt.Sprintf("the azure tier cannot start from a checkpoint that has changed %.200q", at),
				Hint:   "it can restore only " + strings.Join(saved, ", ") + "; make the checkpoint on this tier, with the same workdir",
			}
		case layer.Hides(h): // there is nothing below to hide
			return nil
		}
		return yield(e, content)
	})
}

// takeOver yields what a job has left in some folders, in place of what the checkpoint has there.
// That was unpacked all the same, as files elsewhere may be hard links to it.
func takeOver(ctx context.Context, h *tiers.Handover, folders []string, yield visitor) error {
	for _, folder := range folders {
		if err := yield(entry{Name: []byte(folder), Kind: kindEmptied}, nil); err != nil {
			return err
		}
	}
	from := h.From.(*sandbox)
	return from.walk(ctx, folders, layer.LeaveRoom(from.limits.MaxDiskMB*mebibyte), func(e entry, content io.Reader) error {
		if e.Kind == kindLink && !h.Whole() && scratch.MayMislead(string(e.Target), from.info.Workspace) {
			return nil
		}
		return yield(e, content)
	})
}
