package azure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"sbx/internal/tiers"
)

const (
	mostStaged = 4 << 20
	// Linux takes any name, path and link within these.
	longestName, longestSurePath = 255, 1024
	longestLink                  = 4096
)

// A stage holds back small writes that are sure to succeed, so that an upload of many
// files costs few calls. That can be known only while the worker alone has made the files.
type stage struct {
	mu sync.Mutex
	// kinds has what is in the root. It is nil once that is unknown, and a kind is empty if what is beneath it is.
	kinds   map[string]string
	waiting []stagedEntry
	size    int
}

type stagedEntry struct {
	entry
	content []byte
}

// sure reports whether writing an entry cannot fail for its path, and records it if so.
func (s *stage) sure(name, kind string) bool {
	if old, taken := s.kinds[name]; s.kinds == nil || taken && (old != kind || kind == kindLink) || len(name) > longestSurePath {
		return false
	}
	if name != "." && (len(path.Base(name)) > longestName || !s.sure(path.Dir(name), kindFolder)) {
		return false
	}
	s.kinds[name] = kind
	return true
}

func (b *sandbox) WriteFile(ctx context.Context, name string, mode fs.FileMode, content io.Reader) error {
	name = path.Clean(name)
	e := entry{Name: []byte(name), Kind: kindFile, Mode: int64(mode.Perm())}
	head, err := io.ReadAll(io.LimitReader(content, mostStaged))
	switch {
	case err != nil:
		return err
	case !fs.ValidPath(strings.ToValidUTF8(name, "?")) || strings.Contains(name, "\x00"):
		return &fs.PathError{Op: "write", Path: name, Err: fs.ErrInvalid}
	case mode.IsDir():
		e.Kind = kindFolder
	case mode&fs.ModeSymlink != 0:
		e.Kind, e.Target = kindLink, head[:min(len(head), longestLink)]
	case !mode.IsRegular():
		return fmt.Errorf("%s: only files, folders and links can be written", name)
	}

	s := &b.staged
	s.mu.Lock()
	defer s.mu.Unlock()
	sure := s.sure(name, e.Kind) && (e.Kind != kindLink || len(head) > 0 && len(head) <= longestSurePath)
	if !sure {
		s.kinds = nil
	}
	if s.size += len(head) + len(name); sure && s.size < mostStaged {
		s.waiting = append(s.waiting, stagedEntry{e, head})
		return nil
	}
	return b.write(ctx, func(yield visitor) error { return yield(e, io.MultiReader(bytes.NewReader(head), content)) })
}

// flush sends what is staged. Others may use the files from then on.
func (b *sandbox) flush(ctx context.Context) error {
	s := &b.staged
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kinds = nil; len(s.waiting) == 0 {
		return nil
	}
	return b.write(ctx, func(visitor) error { return nil })
}

// write sends what is staged, and then what last yields. The caller holds the stage's mutex.
func (b *sandbox) write(ctx context.Context, last func(yield visitor) error) error {
	waiting := b.staged.waiting
	b.staged.waiting, b.staged.size = nil, 0
	err := b.push(ctx, request{"op": "write"}, func(yield visitor) error {
		for _, staged := range waiting {
			if err := yield(staged.entry, bytes.NewReader(staged.content)); err != nil {
				return err
			}
		}
		return last(yield)
	})
	if errors.Is(err, fs.ErrPermission) { // which no other attempt would mend
		return &tiers.Refusal{Reason: "cannot write " + err.Error(), Hint: "on the azure tier files are written with the job's rights, and not through a link that leads out of the workspace"}
	}
	return err
}
