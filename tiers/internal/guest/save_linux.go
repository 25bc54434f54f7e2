package guest

import (
	"context"
	"fmt"
	"io"

	"github.com/libp2p/go-yamux/v5"

	"sbx/tiers"
)

// Save implements tiers.Saver.
func (b *Sandbox) Save(ctx context.Context, archive io.Writer) error {
	if b.config.Describe == nil {
		return b.config.Save(ctx, archive)
	}
	// A file counts for 4 KiB at least, and its header with two long names takes twice that.
	const withHeaders, ofFolders = 3, 1 << 20
	return b.client.save(ctx, archive, withHeaders*(min(b.config.Limits.MaxDiskMB, 1<<30)<<20+b.config.Restored)+ofFolders)
}

func (c *client) save(ctx context.Context, archive io.Writer, room int64) error {
	return c.download(ctx, request{Op: opSave}, &bounded{archive, room})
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

func serveSave(stream *yamux.Stream, inside Inside) error {
	saver, ok := inside.(tiers.Saver)
	if !ok {
		return tiers.NoCheckpoints()
	}
	return sendData(stream, func(w io.Writer) error { return saver.Save(context.Background(), w) })
}
