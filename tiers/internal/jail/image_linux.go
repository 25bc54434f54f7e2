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

	"sbx/tiers"
	"sbx/tiers/internal/hostview"
)

const (
	imagePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// largestRead bounds a file of an image that the worker reads.
	largestRead = 4 << 20
)

// An image is looked into from outside, so its links are followed as a sandbox
// would follow them. A nil one is empty, and has no links.
type image struct {
	*tiers.Image
	err error // the first path that led nowhere
}

// unusable is the error for a fault of the image, which is no verdict on a job.
func (i *image) unusable(reason, hint string) error {
	return &tiers.PullError{Reference: i.Digest, Err: errors.New(reason), Hint: hint, Lasting: true}
}

// real returns the path without links that a path in the sandbox stands for.
func (i *image) real(p string) string {
	if i == nil || !path.IsAbs(p) {
		return p
	}
	joined, err := securejoin.SecureJoin(i.Root, p)
	if err != nil {
		i.err = cmp.Or(i.err, fmt.Errorf("its links at %s lead nowhere", p))
		return p
	}
	return path.Clean("/" + strings.TrimPrefix(joined, i.Root))
}

// stat looks at a path without links. It returns nil if there is nothing.
func (i *image) stat(p string) fs.FileInfo {
	if i == nil || i.real(p) != p {
		return nil
	}
	info, _ := os.Lstat(i.source(p))
	return info
}

func (i *image) source(p string) string { return path.Join(i.Root, p) }

// filled reports whether a path without links is a folder with something in it.
func (i *image) filled(p string) bool {
	if info := i.stat(p); info == nil || !info.IsDir() {
		return false
	}
	dir, err := os.Open(i.source(p))
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) > 0
}

func (i *image) read(p string) string {
	p = i.real(p)
	if info := i.stat(p); info == nil || !info.Mode().IsRegular() || info.Size() > largestRead {
		return ""
	}
	text, _ := os.ReadFile(i.source(p))
	return string(text)
}

// describe puts the image's environment into an Info, and returns the user,
// working folder and home that it names.
func (i *image) describe(info *tiers.Info) (user, workdir, home string) {
	if i == nil {
		return "", "", ""
	}
	info.Image, info.Env = i.Digest, map[string]string{}
	for _, variable := range i.Env {
		if name, value, ok := strings.Cut(variable, "="); ok && name != "" && !strings.Contains(variable, "\x00") {
			info.Env[name] = value
		}
	}
	info.Path = cmp.Or(info.Env["PATH"], imagePath)
	if workdir = i.real(path.Join("/", i.Workdir)); workdir == "/" { // which builders write for none
		workdir = ""
	}
	return i.User, workdir, info.Env["HOME"]
}

// layOnImage makes the image the root, and has each private folder start with
// what the image has there.
func (l *layout) layOnImage() {
	l.add(entry{path: "/", kind: private, backing: "root", sealed: true})
	for _, e := range l.entries {
		if e.kind == private && (e.path == "/" || !hostview.Within("/dev", e.path) && l.image.filled(e.path)) {
			e.kind, e.source, e.inImage, e.own = copied, l.image.source(e.path), true, l.image.Unowned
		}
	}
}
