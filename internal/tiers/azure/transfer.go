package azure

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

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
		for in := tar.NewReader(archive); ; {
			header, err := in.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
				return fmt.Errorf("read the archive: %w: %w", err, fs.ErrInvalid)
			}
			name := path.Clean(header.Name)
			switch e := entryOf(header, name); {
			case header.Typeflag == tar.TypeXGlobalHeader:
			case !fs.ValidPath(strings.ToValidUTF8(name, "?")):
				return fmt.Errorf("the archive has %q, which lies outside it: %w", header.Name, fs.ErrInvalid)
			case e.Kind == "" || e.Kind == kindHardLink:
				return fmt.Errorf("the archive has %q, which is no file, folder or symbolic link: %w", header.Name, fs.ErrInvalid)
			default:
				if err := yield(e, in); err != nil {
					return err
				}
			}
		}
	})
}
