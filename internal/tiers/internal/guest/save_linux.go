package guest

import (
	"context"
	"fmt"
	"io"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/layer"
)

// Save implements tiers.Saver.
func (b *Sandbox) Save(ctx context.Context, archive io.Writer) error {
	if !b.ownDisk() {
		return b.config.Runtime.Save(ctx, archive)
	}
	return b.client.save(ctx, request{Op: opSave}, archive, b.longestArchive(b.diskLimit()))
}

// Leave implements layer.Leaver.
func (b *Sandbox) Leave(ctx context.Context, folders []string, archive io.Writer) error {
	if !b.ownDisk() {
		return b.config.Runtime.Leave(ctx, folders, archive)
	}
	err := b.client.save(ctx, request{Op: opLeave, Args: convert[text](folders)}, archive, b.longestArchive(layer.LeaveRoom(b.diskLimit())))
	if err != nil && b.client.session.IsClosed() && b.explain(errCut) == nil {
		return fmt.Errorf("%w: they went with the guest", tiers.ErrUnsavable)
	}
	return err
}

func (b *Sandbox) diskLimit() int64 { return min(b.config.Limits.MaxDiskMB, 1<<30) << 20 }

// longestArchive bounds that of so many bytes of new files.
func (b *Sandbox) longestArchive(room int64) int64 {
	// A file counts for 4 KiB at least, and its header with two long names takes twice that.
	const withHeaders, ofFolders = 3, 1 << 20
	return withHeaders*(room+b.config.Restored) + ofFolders
}

func (c *client) save(ctx context.Context, r request, archive io.Writer, room int64) error {
	return c.download(ctx, r, &bounded{archive, room})
}

type bounded struct {
	to   io.Writer
	room int64
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.room -= int64(len(p)); b.room < 0 {
		return 0, errOverlong
	}
	return b.to.Write(p)
}

var errOverlong = fmt.Errorf("%w: its agent sends more than max_disk_mb allows", tiers.ErrUnsavable)
