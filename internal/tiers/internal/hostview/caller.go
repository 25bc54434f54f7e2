package hostview

import (
	"fmt"
	"os"
	"path/filepath"

	"sbx/capability"
	"sbx/internal/tiers"
)

// Folders are the host folders that a local command's file system mode grants.
type Folders struct {
	Start    string  // where commands start; "" for the workspace
	Readable string  // "" if none
	Writable []Share // all exist
}

// CanShare says why a caller's folder cannot be shown to a sandbox, or returns nil.
func (v *View) CanShare(dir string) error {
	switch source := resolve(dir); {
	case source == "":
		return fmt.Errorf("%s does not exist", dir)
	case tooWide(source):
		return fmt.Errorf("%s holds too much of the host to share with a sandbox", dir)
	case WithinAny(v.Hidden, source):
		return fmt.Errorf("%s is in the data directory of sbx, which no sandbox may see", dir)
	}
	return nil
}

// Folders works out what a local command is granted, and makes the writable
// paths that are missing.
func (v *View) Folders(config capability.Filesystem, caller *tiers.Caller) (Folders, error) {
	var f Folders
	if caller.Dir != "" {
		if err := v.CanShare(caller.Dir); err != nil {
			return f, &tiers.Refusal{Reason: err.Error(), Hint: "run the command from a project folder"}
		}
		f.Start = resolve(caller.Dir)
	}
	if config.Mode == capability.NoFiles {
		return f, nil
	}
	f.Readable = f.Start
	if config.Mode != capability.ReadWrite {
		return f, nil
	}
	paths := config.WritablePaths
	if len(paths) == 0 && f.Start != "" {
		paths = []string{f.Start}
	}
	for _, path := range paths {
		share, err := v.writable(path, f.Start)
		if err != nil {
			return f, &tiers.Refusal{
				Reason: "filesystem_config.writable_paths: " + err.Error(),
				Hint:   "give the real path of a folder of your own that holds only what the command may change",
			}
		}
		if Within(share.Source, f.Start) {
			f.Readable = ""
		}
		f.Writable = append(f.Writable, share)
	}
	return f, nil
}

func (v *View) writable(path, start string) (Share, error) {
	if !filepath.IsAbs(path) {
		if start == "" {
			return Share{}, fmt.Errorf("%s is relative, and the current folder is not shared", path)
		}
		path = filepath.Join(start, path)
	}
	path = filepath.Clean(path)
	// A checkout or an earlier job may have put a link where the grant points.
	existing := path
	for !exists(existing) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
	}
	inProject, target := start != "" && Within(start, path), resolve(existing)
	if _, err := os.Readlink(path); inProject && !Within(start, target) || !inProject && err == nil {
		return Share{}, fmt.Errorf("%s leads through a link to another folder", path)
	}
	if existing != path {
		if WithinAny(v.Hidden, target) { // before anything is made there
			return Share{}, v.CanShare(existing)
		}
		if err := os.MkdirAll(path, 0o777); err != nil {
			return Share{}, err
		}
	}
	return Share{Path: path, Source: resolve(path)}, v.CanShare(path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
