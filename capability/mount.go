package capability

import (
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"sbx/internal/input"
)

// mostMounts bounds the work that one job can ask of its worker before it starts.
const mostMounts = 64

func readMount(v *input.Value) (mount Mount, err error) {
	err = readFields(v, []field{
		into("host", &mount.Host, readHostPath),
		into("path", &mount.Path, readFolder),
		into("writable", &mount.Writable, (*input.Value).Bool),
	}, "host", "path")
	return mount, err
}

// readHostPath starts a relative path at the folder of the file that states it.
// It follows no link, because the path may be one on another machine.
func readHostPath(v *input.Value) (string, error) {
	text, err := readText(v)
	switch {
	case err != nil || text == "":
		return text, err
	case strings.HasPrefix(text, "~"):
		// The submitter's home need not be the worker's.
		return "", v.Errorf("write the whole path, or ./ before a name that starts with ~", "~ is not expanded, got %s", input.Quote(text))
	case path.IsAbs(text):
		return path.Clean(text), nil
	}
	text, err = filepath.Abs(filepath.Join(filepath.Dir(v.File), text))
	return text, v.Wrap(err)
}

func (k *checker) mounts() {
	const list = "filesystem_config.mounts"
	f := k.c.Filesystem
	if len(f.Mounts) > mostMounts {
		k.check(list, &input.Error{Msg: fmt.Sprintf("must have at most %d entries", mostMounts), Hint: "mount a folder that holds several of them"})
		return
	}
	for i, mount := range f.Mounts {
		key := list + "." + strconv.Itoa(i)
		k.check(key+".host", notBlank("host", mount.Host))
		k.check(key+".host", hostPath(mount.Host))
		k.check(key+".path", insidePath(mount.Path))
		for _, earlier := range f.Mounts[:i] {
			k.check(key+".path", apart(mount.Path, earlier.Path))
		}
		if mount.Writable && f.Mode == NoFiles {
			k.check(key+".writable", &input.Error{
				Msg:  "nothing is writable when mode is 'none'",
				Hint: "set `mode: read_only`, in which a mount may be writable",
			})
		}
	}
}

// hostPath checks a path on a worker. Only Linux workers have mounts, so the
// rule is the same on every system.
func hostPath(p string) error {
	if !path.IsAbs(p) || p != path.Clean(p) || !utf8.ValidString(p) {
		return &input.Error{
			Msg:  "must be a clean absolute path, got " + input.Quote(p),
			Hint: "write the path as the worker has it, such as /srv/data, in UTF-8 and with no . or .. in it",
		}
	}
	return nil
}

// apart refuses nested mounts: the inner one's place would be looked up in a
// host folder, which another job may be changing.
func apart(a, b string) error {
	if strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b, a+"/") {
		return &input.Error{
			Msg:  fmt.Sprintf("%s overlaps the mount at %s", input.Quote(a), input.Quote(b)),
			Hint: "give each mount a path of its own, such as /in and /out",
		}
	}
	return nil
}
