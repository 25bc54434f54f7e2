package hyperlight

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/scratch"
)

// A keepsake is the latest checkpoint of a sandbox, of which its bridge has the
// machine's memory. The runtime cannot write that out. A nil one holds nothing.
type keepsake struct {
	sha256 string
	bridge *bridge
	folder string // on the host, for an archive of the workspace
}

func (k *keepsake) archive() string { return filepath.Join(k.folder, "workspace.tar") }

func (k *keepsake) drop() {
	if k != nil {
		_ = os.RemoveAll(k.folder) // closing the host removes what this could not
	}
}

// Save waits for a running snippet to end.
func (b *sandbox) Save(ctx context.Context, archive io.Writer) error {
	done, err := b.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	sum := sha256.New()
	archive = io.MultiWriter(archive, sum)
	p := b.live()
	if err := b.Sandbox.Save(ctx, archive); err != nil || p == nil {
		return err
	}
	// After the archive's end, so that the same files with another memory have another digest.
	mark := make([]byte, 512)
	copy(mark, rand.Text())
	if _, err := archive.Write(mark); err != nil {
		return err
	}
	b.kept.drop()
	b.kept = nil
	next := &keepsake{sha256: hex.EncodeToString(sum.Sum(nil)), bridge: p}
	if next.folder, err = b.tier.host.NewFolder(); err != nil {
		return err
	}
	if err := b.chore(false, func() error { return b.keep(ctx, next) }); err != nil {
		next.drop()
		return err
	}
	b.kept = next
	return nil
}

func (b *sandbox) keep(ctx context.Context, k *keepsake) error {
	file, err := os.OpenFile(k.archive(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(b.Sandbox.Get(ctx, tiers.Place{Path: b.Info().Workspace}, file), file.Close()); err != nil {
		return err
	}
	return k.bridge.order("snapshot")
}

// Rewind implements tiers.Rewinder.
func (b *sandbox) Rewind(ctx context.Context, sha256 string) (bool, error) {
	b.mu.Lock()
	last := b.running
	b.mu.Unlock()
	if last != nil && !last.over() { // nothing stops it but the end of the machine
		return false, nil
	}
	done, err := b.takeTurn(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	k := b.kept
	if k == nil || k.sha256 != sha256 || k.bridge != b.live() {
		return false, nil
	}
	err = b.chore(false, func() error {
		if err := k.bridge.order("restore"); err != nil || b.job.Filesystem.Mode == capability.NoFiles {
			return err
		}
		return b.putBack(ctx, k)
	})
	return err == nil, err
}

func (b *sandbox) putBack(ctx context.Context, k *keepsake) error {
	file, err := os.Open(k.archive())
	if err != nil {
		return err
	}
	defer file.Close()
	workspace := b.Scratch().Join(scratch.Workspace)
	entries, err := os.ReadDir(workspace)
	for _, entry := range entries {
		remove := os.Remove
		if entry.IsDir() {
			remove = scratch.RemoveAll
		}
		err = errors.Join(err, remove(filepath.Join(workspace, entry.Name())))
	}
	if err != nil {
		return err
	}
	return b.Sandbox.Put(ctx, tiers.Place{Path: b.Info().Workspace}, file, math.MaxInt64/2)
}
