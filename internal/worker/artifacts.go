package worker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"sbx/internal/tiers"
	"sbx/jobs"
)

// Bounds on what a job can make its worker do. Bytes are bounded by max_disk_mb.
const (
	mostArtifacts   = 10_000
	deepestArtifact = 64
	longestName     = 1024
	mostNameBytes   = 1 << 20
	mostNotes       = 10
)

// A collector brings back the files that match a job's globs. The job's
// processes are dead by then, but its files are hostile: whatever it did to them
// costs it an artifact and a warning, and is never an error.
type collector struct {
	files     fs.FS
	globs     []string
	save      func(n int, content io.Reader) error
	room      int64
	result    *jobs.Result
	notes     int
	nameBytes int
}

func (e *Execution) collect(ctx context.Context, sandbox tiers.Sandbox, result *jobs.Result) error {
	if len(e.Job.Artifacts) == 0 {
		return nil
	}
	c := &collector{globs: e.Job.Artifacts, save: e.claim.PutArtifact, room: e.Job.Capability.Limits.MaxDiskMB * mebibyte, result: result}
	var err error
	if c.files, err = sandbox.Files(); errors.Is(err, fs.ErrPermission) {
		c.leave(".", "it cannot be read")
		return nil
	} else if err != nil {
		return err
	}
	err = fs.WalkDir(c.files, ".", func(name string, entry fs.DirEntry, err error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return c.unreadable(name, err)
		}
		return c.visit(name, entry)
	})
	for _, artifact := range result.Artifacts {
		e.trail.Fold(fileEvent("download", artifact.Name, e.submitter, artifact.Size))
	}
	if len(result.Artifacts)+c.notes == 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("no file matches the artifacts %q", c.globs))
	}
	return err
}

func (c *collector) visit(name string, entry fs.DirEntry) error {
	wanted, skip := c.wants(name), error(nil)
	if entry.IsDir() {
		skip = fs.SkipDir
	}
	switch {
	case name == ".":
		return nil
	case !wanted && (!entry.IsDir() || !c.mayLeadToMatch(name)):
		return skip
	case len(name) > longestName:
		c.leave(name[:longestName/8]+"...", "its path is too long")
		return skip
	case !utf8.ValidString(name):
		c.leave(name, "its name is not UTF-8")
		return skip
	case entry.IsDir() && strings.Count(name, "/") >= deepestArtifact:
		c.leave(name, "it is nested too deeply")
		return skip
	case entry.IsDir():
		return nil
	case !entry.Type().IsRegular():
		c.leave(name, "it is a link or a special file")
		return nil
	case len(c.result.Artifacts) == mostArtifacts || c.nameBytes > mostNameBytes:
		c.notes = 0 // this one must be told
		c.leave(name, fmt.Sprintf("a job brings back at most %d files, with %d bytes of names", mostArtifacts, mostNameBytes))
		return fs.SkipAll
	}
	return c.take(name)
}

// wants reports whether a glob matches the path or a folder above it.
func (c *collector) wants(name string) bool {
	return slices.ContainsFunc(c.globs, func(glob string) bool {
		return glob == "." || doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

// mayLeadToMatch spares the walk folders that lie off every glob's fixed beginning.
func (c *collector) mayLeadToMatch(dir string) bool {
	return slices.ContainsFunc(c.globs, func(glob string) bool {
		base, rest := doublestar.SplitPattern(glob)
		deeper := strings.Contains(rest, "/") || strings.Contains(rest, "**")
		return strings.HasPrefix(base+"/", dir+"/") || deeper && (base == "." || strings.HasPrefix(dir, base+"/"))
	})
}

func (c *collector) take(name string) error {
	file, err := c.files.Open(name)
	if err != nil {
		return c.unreadable(name, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// Sparse files and hard links can be far larger than the disk that they use.
	if info.Size() > c.room {
		c.leave(name, "with it the artifacts would be larger than max_disk_mb")
		return nil
	}
	c.room, c.nameBytes = c.room-info.Size(), c.nameBytes+len(name)
	sum := sha256.New()
	if err := c.save(len(c.result.Artifacts), io.TeeReader(io.LimitReader(file, info.Size()), sum)); err != nil {
		return fmt.Errorf("store the artifact %q: %w", name, err)
	}
	c.result.Artifacts = append(c.result.Artifacts, jobs.Artifact{
		Name: name, Size: info.Size(), SHA256: hex.EncodeToString(sum.Sum(nil)), Executable: info.Mode()&0o100 != 0,
	})
	return nil
}

// unreadable blames the job for an error, unless its sandbox has gone.
func (c *collector) unreadable(name string, err error) error {
	if errors.Is(err, tiers.ErrLost) {
		return err
	}
	c.leave(name, "it cannot be read")
	return nil
}

func (c *collector) leave(name, why string) {
	switch c.notes++; {
	case c.notes <= mostNotes:
		c.result.Warnings = append(c.result.Warnings, fmt.Sprintf("artifact %q was left behind: %s", name, why))
	case c.notes == mostNotes+1:
		c.result.Warnings = append(c.result.Warnings, "more artifacts were left behind")
	}
}
