package jail

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/layer"
	"sbx/internal/tiers/internal/scratch"
)

// A checkpoint is one that is unpacked in the cache. The zero one has no files.
type checkpoint struct {
	root    string // no other is ever at the same path
	size    int64  // as layer.Tree counts
	release func()
	// left is set if a job has left these files. base is then the root of those that it started with, if any.
	left bool
	base string
}

// treeFolder is where an entry of the cache has the files.
const treeFolder = "tree"

// startFiles returns what a spec's sandbox starts with, which stays until it is released.
func (b *Builder) startFiles(ctx context.Context, spec tiers.Spec) (checkpoint, error) {
	base, err := b.unpack(ctx, spec.Checkpoint)
	if err != nil || spec.Handover == nil || spec.Handover.From == nil {
		return base, err
	}
	entry, err := b.host.Cache.Brief(ctx)
	if err != nil {
		base.release()
		return checkpoint{}, err
	}
	release := func() {
		entry.Release()
		base.release()
	}
	tree := layer.Tree{Root: path.Join(entry.Dir, treeFolder), IDs: b.id.Map, Room: math.MaxInt64 / 2} // Leave has a bound
	if err := tree.Inherit(ctx, base.root, spec.Handover); err != nil {
		release()
		return checkpoint{}, err
	}
	return checkpoint{root: tree.Root, size: base.size + tree.Size, release: release, left: true, base: base.root}, nil
}

func (b *Builder) unpack(ctx context.Context, c *tiers.Checkpoint) (checkpoint, error) {
	if c == nil {
		return checkpoint{release: func() {}}, nil
	}
	key, err := layer.CacheKey("checkpoint", c)
	if err != nil {
		return checkpoint{}, err
	}
	entry, err := b.host.Cache.Get(ctx, key, func(dir string) (int64, error) {
		tree := layer.Tree{Root: path.Join(dir, treeFolder), IDs: b.id.Map, Room: b.host.Cache.Most}
		err := tree.Unpack(ctx, c)
		return tree.Size, err
	})
	if err != nil {
		return checkpoint{}, err
	}
	return checkpoint{root: path.Join(entry.Dir, treeFolder), size: entry.Size, release: entry.Release}, nil
}

// layCheckpoint lays the checkpoint over each folder in which it has something, and
// over none that the job shares with the host. Each becomes an overlay with an upper
// layer, sealed if the job may not write there. The mount points in it are made in
// that layer, where they hide any link of the checkpoint's.
func (l *layout) layCheckpoint() {
	l.remove(func(e *entry) bool {
		if e.kind != file && e.kind != link || winsOverCheckpoint(e.path) {
			return false
		}
		saved, hides := l.image.saved(e.path)
		return saved != nil || hides
	})
	if l.spills("/") {
		l.add(entry{path: "/", kind: private, backing: "root", sealed: true})
	}
	for i, e := range l.entries {
		if !e.takesLayer() {
			continue
		}
		saved, hides := l.image.saved(e.path)
		if isFolder := saved != nil && saved.IsDir(); isFolder && (e.path == "/" || hasEntries(l.image.inLayer(e.path))) {
			e.layer = l.image.inLayer(e.path)
		} else if !hides {
			continue
		}
		if e.kind == shared {
			e.backing, e.sealed = fmt.Sprint("layer-", i), true
		}
		if e.kind = copied; hides {
			e.source = ""
		}
		if e.source == "" && e.layer == "" {
			e.kind = private
		}
	}
}

// winsOverCheckpoint reports whether a file that sbx makes replaces the checkpoint's.
// The accounts are made from the checkpoint's.
func winsOverCheckpoint(p string) bool {
	return p == "/etc/passwd" || p == "/etc/group" || hostview.WithinAny([]string{providedFolder, "/dev"}, p)
}

func (e *entry) takesLayer() bool {
	return (e.kind == private || e.kind == copied || e.kind == shared) && !e.isFile && !e.startsEmpty()
}

// startsEmpty reports whether no image and no checkpoint shows in a private folder.
func (e *entry) startsEmpty() bool {
	return hostview.Within("/dev", e.path) || e.backing == scratch.Grader
}

// spills reports whether the checkpoint has something in a folder that no mount shows.
func (l *layout) spills(dir string) bool {
	const many = 64 // more than lead to mounts
	names := someNames(l.image.inLayer(dir), many)
	return len(names) == many || slices.ContainsFunc(names, func(name string) bool {
		p := path.Join(dir, name)
		if e := l.at(p); e != nil && e.kind.isMount() {
			return false
		}
		saved, _ := l.image.saved(p)
		leads := slices.ContainsFunc(l.entries, func(e *entry) bool { return hostview.Within(p, e.path) })
		return !leads || saved == nil || !saved.IsDir() || l.spills(p)
	})
}
