package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/cache"
	"sbx/internal/tiers/internal/layer"
)

// archiveFile is a checkpoint, in the cache and on the disk of shares. leftFile is
// the archive of a handover on that disk.
const archiveFile, leftFile = "checkpoint.tar", "left.tar"

// An archive is a checkpoint whose digest was checked, for a guest to unpack on its
// scratch disk. The zero one stands for none.
type archive struct {
	*cache.Entry
	size, unpacked int64
}

// fetch returns a spec's checkpoint. Release it if there is one.
func (t *tier) fetch(ctx context.Context, c *tiers.Checkpoint) (a archive, _ error) {
	const sizeFile = "unpacked"
	key, err := layer.CacheKey("archive", c)
	if err != nil {
		return a, err
	}
	a.Entry, err = t.host.Cache.Get(ctx, key, func(dir string) (int64, error) {
		size, unpacked, err := copyArchive(ctx, dir, c, min(t.host.Cache.Most, largestDisk/8))
		return size, errors.Join(err, os.WriteFile(path.Join(dir, sizeFile), fmt.Append(nil, unpacked), 0o600))
	})
	if err != nil {
		return a, err
	}
	text, _ := os.ReadFile(path.Join(a.Dir, sizeFile))
	info, err := os.Stat(path.Join(a.Dir, archiveFile))
	if err == nil {
		a.size = info.Size()
		a.unpacked, err = strconv.ParseInt(string(text), 10, 64)
	}
	if err != nil {
		a.Release()
		return archive{}, fmt.Errorf("the cache's %s is damaged: %w", a.Dir, err)
	}
	return a, nil
}

// fetchLeft is fetch for a handover.
func (t *tier) fetchLeft(ctx context.Context, h *tiers.Handover) (a archive, err error) {
	if a.Entry, err = t.host.Cache.Brief(ctx); err != nil {
		return a, err
	}
	if a.size, a.unpacked, err = copyArchive(ctx, a.Dir, layer.Left(ctx, h), largestDisk/8); err != nil {
		a.Release()
		return archive{}, err
	}
	return a, nil
}

func copyArchive(ctx context.Context, dir string, c *tiers.Checkpoint, room int64) (size, unpacked int64, _ error) {
	file, err := os.OpenFile(path.Join(dir, archiveFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, 0, err
	}
	unpacked, err = layer.Copy(ctx, file, c, room)
	size, sizeErr := file.Seek(0, io.SeekCurrent)
	return size, unpacked, errors.Join(err, sizeErr, file.Close())
}

// openShared is Checkpoint.Open in the guest.
func openShared() io.Reader {
	file, err := os.Open(path.Join(sharesMount, archiveFile))
	if err != nil {
		failed, w := io.Pipe()
		w.CloseWithError(err)
		return failed
	}
	return file
}

// sharedLeft is Handover.From in the guest.
type sharedLeft struct{ tiers.Sandbox }

func (sharedLeft) Leave(_ context.Context, _ []string, archive io.Writer) error {
	file, err := os.Open(path.Join(sharesMount, leftFile))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(archive, file)
	return err
}
