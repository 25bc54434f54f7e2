package azure

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"

	"sbx/internal/tiers"
)

// Get implements the method of tiers.Lasting.
func (b *sandbox) Get(ctx context.Context, from tiers.Place, archive io.Writer) error {
	if err := b.actAs(ctx, from.User); err != nil {
		return err
	}
	out := tar.NewWriter(archive)
	err := b.pull(ctx, request{"op": "get", "path": []byte(from.Path)}, func(e entry, content io.Reader) error {
		if err := out.WriteHeader(e.header()); err != nil {
			return err
		}
		_, err := io.CopyN(out, content, e.Size)
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%.200q got shorter while it was read", e.Name)
		}
		return err
	})
	if err != nil {
		return err
	}
	return out.Close()
}

// Put implements the method of tiers.Lasting.
func (b *sandbox) Put(ctx context.Context, to tiers.Place, archive io.Reader, room int64) error {
	if err := b.actAs(ctx, to.User); err != nil {
		return err
	}
	return b.push(ctx, request{"op": "put", "path": []byte(to.Path), "name": []byte(to.Name), "room": room}, func(yield visitor) error {
		return tiers.EachEntry(archive, func(header *tar.Header, content io.Reader) error { return yield(entryOf(header, header.Name), content) })
	})
}
