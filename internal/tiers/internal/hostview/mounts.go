package hostview

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/tiers"
)

// A Mount is an entry of filesystem_config.mounts that may be granted. A job
// can put a link into its Source at any time, so a tier must open that without
// following any, and check the type of what it opened.
type Mount struct {
	Share
	Writable bool
	IsFile   bool // a regular file; otherwise a folder
}

// Mounts works out which host paths a spec's mounts stand for. One that may not
// be granted gives a *tiers.Refusal, and one that is missing a plain error.
func (v *View) Mounts(spec tiers.Spec) ([]Mount, error) {
	allowed := spec.AllowedPaths
	if spec.Caller != nil {
		allowed = []string{"/"}
	}
	var mounts []Mount
	for _, asked := range spec.Capability.Filesystem.Mounts {
		mount, err := v.mount(asked, allowed)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

// mount words its errors for a submitter: they name only the path as it was given.
func (v *View) mount(asked capability.Mount, allowed []string) (Mount, error) {
	subject := "filesystem_config.mounts: " + asked.Host
	refuse := func(reason, hint string) (Mount, error) {
		return Mount{}, &tiers.Refusal{Reason: subject + " " + reason, Hint: hint}
	}
	w := walk{allowed: allowed, hidden: v.Hidden}
	source, err := w.follow("/", asked.Host, false)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Lstat(source)
	}
	switch {
	case !WithinAny(allowed, source) && (err == nil || !w.known(source)):
		return refuse("is not within the paths that this worker lets jobs mount",
			"the worker's operator allows a folder with --allow-path DIR; links count as what they lead to")
	case WithinAny(v.Hidden, source):
		return refuse("is in the data directory of sbx, which no sandbox may see", "mount another folder")
	case tooWide(source):
		return refuse("holds too much of the host to share with a sandbox", "mount only the folder that the job needs")
	case err != nil:
		if inner := (*fs.PathError)(nil); errors.As(err, &inner) {
			err = inner.Err
		}
		return Mount{}, fmt.Errorf("%s cannot be opened on the host: %w", subject, err)
	case !info.IsDir() && !info.Mode().IsRegular():
		return refuse("is neither a folder nor a regular file", "sockets, pipes and devices cannot be mounted")
	}
	return Mount{Share: Share{Path: asked.Path, Source: source}, Writable: asked.Writable, IsFile: !info.IsDir()}, nil
}

// A walk follows links as filepath.EvalSymlinks does, but says where it stopped,
// and does not let its outcome show what exists outside the allowed paths.
type walk struct {
	allowed, hidden []string
	links           int
}

var errDetour = errors.New("the path leads where it may not")

// known reports whether a submitter may learn that a path exists.
func (w *walk) known(path string) bool {
	return slices.ContainsFunc(w.allowed, func(dir string) bool { return Within(dir, path) || Within(path, dir) })
}

// follow returns the link-free path that path leads to from the folder at, or
// with an error the one at which it stopped. trusted says that no job wrote path.
func (w *walk) follow(at, path string, trusted bool) (string, error) {
	if filepath.IsAbs(path) {
		at = "/"
	}
	for name := range strings.SplitSeq(path, "/") {
		// /outside/guess/../../allowed would work only if the guess was right.
		if name == ".." && !trusted && !w.known(at) {
			return at, errDetour
		}
		next := filepath.Join(at, name)
		if WithinAny(w.hidden, next) || Within("/proc", next) {
			return next, errDetour
		}
		info, err := os.Lstat(next)
		if err == nil && info.Mode()&fs.ModeSymlink != 0 {
			next, err = w.link(next)
		}
		if err != nil {
			return next, err
		}
		at = next
	}
	return at, nil
}

func (w *walk) link(path string) (string, error) {
	if w.links++; w.links > mostLinks {
		return path, errors.New("too many levels of symbolic links")
	}
	target, err := os.Readlink(path)
	if err != nil {
		return path, err
	}
	return w.follow(filepath.Dir(path), target, !WithinAny(w.allowed, path))
}
