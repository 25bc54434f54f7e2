package guest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/libp2p/go-yamux/v5"

	"sbx/tiers"
)

// opSave gets the archive in parts, each after its length in four bytes. An empty
// part ends them, and only the reply after that says that the archive is whole.
const opSave = "save"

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
	stream, err := c.open(ctx, request{Op: opSave})
	if err != nil {
		return err
	}
	defer hangUp(stream)
	in, out := impatient{stream}, &lenient{Writer: archive}
	err = during(ctx, stream, func() error {
		for {
			var size uint32
			if err := binary.Read(in, binary.BigEndian, &size); err != nil || size == 0 {
				return err
			}
			if room -= int64(size); room < 0 {
				return errOverlong
			}
			if _, err := io.CopyN(out, in, int64(size)); err != nil {
				return err
			}
		}
	})
	if out.failed || errors.Is(err, errOverlong) {
		return err
	} else if err != nil {
		return lost(ctx, err)
	}
	_, err = await(ctx, stream)
	return err
}

var errOverlong = fmt.Errorf("%w: its agent sends more than max_disk_mb allows", tiers.ErrUnsavable)

func serveSave(stream *yamux.Stream, inside Inside) error {
	err := error(tiers.NoCheckpoints())
	if saver, ok := inside.(tiers.Saver); ok {
		err = saver.Save(context.Background(), parts{stream})
	}
	if _, cut := stream.Write(make([]byte, 4)); cut != nil {
		return cut
	}
	return send(stream, reply{Fault: faultOf(err)})
}

type parts struct{ to io.Writer }

func (p parts) Write(part []byte) (int, error) {
	if len(part) == 0 {
		return 0, nil
	}
	if err := binary.Write(p.to, binary.BigEndian, uint32(len(part))); err != nil {
		return 0, err
	}
	return p.to.Write(part)
}
