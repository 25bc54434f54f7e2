package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/layer"
)

const (
	imagePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// largestRead bounds a file of an image that the worker reads.
	largestRead = 4 << 20
)

// An image, with the checkpoint laid over it, is looked into from outside, so its
// links are followed as a sandbox would follow them. Either may be missing.
type image struct {
	*tiers.Image
	layer string // the checkpoint's root
	err   error  // the first path that led nowhere
	// before is set for a grader. It is what the job started with, and layer is what it left.
	before *image
}

// named reports whether there is an image, in place of the host's folders.
func (i *image) named() bool { return i.Image != nil }

// fault returns the error for a path that led nowhere, if one has.
func (i *image) fault() error {
	switch {
	case i.err == nil:
		return nil
	case i.layer != "":
		return fmt.Errorf("%w: %w", tiers.ErrBadCheckpoint, i.err)
	}
	return i.unusable(i.err.Error(), "mend the image, or use another")
}

// unusable is the error for a fault of the image, which is no verdict on a job.
func (i *image) unusable(reason, hint string) error {
	return &tiers.PullError{Reference: i.Digest, Err: errors.New(reason), Hint: hint, Lasting: true}
}

// real returns the path without links that a path in the sandbox stands for.
func (i *image) real(p string) string {
	if !i.named() && i.layer == "" || !path.IsAbs(p) {
		return p
	}
	joined, err := securejoin.SecureJoinVFS("/", p, i)
	if err != nil {
		i.err = cmp.Or(i.err, fmt.Errorf("its links at %s lead nowhere", p))
		return p
	}
	return joined
}

// site is real for a path at which the sandbox is to have a folder or a mount. No job
// has a say in where that is for its grader, so what it has put in the way gives way.
func (i *image) site(p string) string {
	if i.before == nil || !path.IsAbs(p) {
		return i.real(p)
	}
	p = i.before.real(p)
	i.err = cmp.Or(i.err, i.before.err, layer.MakeWay(i.layer, p))
	return p
}

// Lstat implements securejoin.VFS.
func (i *image) Lstat(p string) (fs.FileInfo, error) { return os.Lstat(i.locate(p)) }

// Readlink implements securejoin.VFS.
func (i *image) Readlink(p string) (string, error) { return os.Readlink(i.locate(p)) }

// locate returns the host path for one with no links on the way, or "" if there can be nothing.
func (i *image) locate(p string) string {
	switch saved, hides := i.saved(p); {
	case saved != nil && (p != "/" || !i.named()):
		return i.inLayer(p)
	case hides || !i.named():
		return ""
	case i.layer != "" && !i.hasFolder(path.Dir(p)):
		return ""
	}
	return i.source(p)
}

// hasFolder reports whether the image itself has a folder at a path, with no link on
// the way. A folder of the checkpoint's may hide one, which the host would follow.
func (i *image) hasFolder(p string) bool { return i.named() && isPlainFolder(i.Root, p) }

// isPlainFolder reports whether rel leads from root through folders alone.
func isPlainFolder(root, rel string) bool {
	for name := range strings.SplitSeq(strings.Trim(rel, "/"), "/") {
		root = path.Join(root, name)
		if info, err := os.Lstat(root); err != nil || !info.IsDir() {
			return false
		}
	}
	return true
}

// saved returns what the checkpoint has at a path, without following any link, and
// whether it hides what lies below it there.
func (i *image) saved(p string) (info fs.FileInfo, hides bool) {
	if i.layer == "" {
		return nil, false
	}
	at := i.layer
	for name := range strings.SplitSeq(p[1:], "/") {
		if info != nil && !info.IsDir() {
			return nil, true
		}
		at = path.Join(at, name)
		if info, _ = os.Lstat(at); info == nil {
			return nil, hides
		} else if layer.IsWhiteout(info) {
			return nil, true
		}
		hides = hides || !info.IsDir() || at != i.layer && layer.IsOpaque(at)
	}
	return info, hides
}

func (i *image) inLayer(p string) string { return path.Join(i.layer, p) }

// stat looks at a path without links. It returns nil if there is nothing.
func (i *image) stat(p string) fs.FileInfo {
	if i.real(p) != p {
		return nil
	}
	info, _ := i.Lstat(p)
	return info
}

func (i *image) source(p string) string { return path.Join(i.Root, p) }

// filled reports whether a path without links is a folder with something in it.
func (i *image) filled(p string) bool {
	info := i.stat(p)
	return info != nil && info.IsDir() && (hasEntries(i.locate(p)) || i.hasOwn(p))
}

// hasOwn is filled for the image alone.
func (i *image) hasOwn(p string) bool { return i.hasFolder(p) && hasEntries(i.source(p)) }

func hasEntries(dir string) bool { return len(someNames(dir, 1)) > 0 }

func someNames(dir string, most int) []string {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(most)
	return names
}

func (i *image) read(p string) string {
	p = i.real(p)
	if info := i.stat(p); info == nil || !info.Mode().IsRegular() || info.Size() > largestRead {
		return ""
	}
	text, _ := os.ReadFile(i.locate(p))
	return string(text)
}

// describe puts the image's environment into an Info, and returns the user,
// working folder and home that it names.
func (i *image) describe(info *tiers.Info) (user, workdir, home string) {
	if !i.named() {
		return "", "", ""
	}
	info.Image, info.Env = i.Digest, map[string]string{}
	for _, variable := range i.Env {
		if name, value, ok := strings.Cut(variable, "="); ok && name != "" && !strings.Contains(variable, "\x00") {
			info.Env[name] = value
		}
	}
	info.Path = cmp.Or(info.Env["PATH"], imagePath)
	if workdir = i.site(path.Join("/", i.Workdir)); workdir == "/" { // which builders write for none
		workdir = ""
	}
	return i.User, workdir, info.Env["HOME"]
}

// layOnImage makes the image the root, and has each private folder start with
// what the image has there.
func (l *layout) layOnImage() {
	l.add(entry{path: "/", kind: private, backing: "root", sealed: true})
	for _, e := range l.entries {
		if e.kind == private && (e.path == "/" || !e.startsEmpty() && l.image.hasOwn(e.path)) {
			e.kind, e.source, e.inImage, e.own = copied, l.image.source(e.path), true, l.image.Unowned
		}
	}
}
