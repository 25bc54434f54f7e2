package guest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

// An entry describes a file. It is its own fs.FileInfo.
type entry struct {
	Base     text
	Bytes    int64
	Bits     fs.FileMode
	Modified int64 // in nanoseconds since 1970
}

func entryOf(info fs.FileInfo) entry {
	return entry{text(info.Name()), info.Size(), info.Mode(), info.ModTime().UnixNano()}
}

func (e entry) Name() string       { return string(e.Base) }
func (e entry) Size() int64        { return max(e.Bytes, 0) }
func (e entry) Mode() fs.FileMode  { return e.Bits }
func (e entry) ModTime() time.Time { return time.Unix(0, e.Modified) }
func (e entry) IsDir() bool        { return e.Bits.IsDir() }
func (entry) Sys() any             { return nil }

// plausible reports whether a folder could hold the entry.
func (e entry) plausible() bool {
	const longest = 255
	name := e.Name()
	return name != "" && name != "." && name != ".." && len(name) <= longest && !strings.ContainsAny(name, "/\x00")
}

var errImplausible = errors.New("the agent lists files that cannot be there")

func (c *client) writeFile(ctx context.Context, name string, mode fs.FileMode, content io.Reader) error {
	if mode.IsDir() {
		content = nil
	}
	return c.upload(ctx, request{Op: opWrite, Name: text(name), Mode: mode}, content)
}

// files is a view of the guest's workspace.
type files struct {
	*client
	entries atomic.Int64 // how many more may be listed
}

// newFiles returns a view of a workspace that may hold so many bytes.
func newFiles(c *client, room int64) *files {
	const ofAnImage = 1 << 20
	f := &files{client: c}
	f.entries.Store(room/tiers.SmallestFile + ofAnImage)
	return f
}

func (f *files) request(op, name string) (*yamux.Stream, reply, error) {
	stream, answer, err := f.ask(context.Background(), request{Op: op, Name: text(name)})
	if err == nil && op != opLink && op != opList && len(answer.Entries) != 1 {
		hangUp(stream)
		err = errImplausible
	}
	if err != nil {
		return nil, answer, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return stream, answer, nil
}

func (f *files) stat(op, name string) (fs.FileInfo, error) {
	stream, answer, err := f.request(op, name)
	if err != nil {
		return nil, err
	}
	hangUp(stream)
	return answer.Entries[0], nil
}

func (f *files) Stat(name string) (fs.FileInfo, error)  { return f.stat(opStat, name) }
func (f *files) Lstat(name string) (fs.FileInfo, error) { return f.stat(opLstat, name) }

func (f *files) ReadLink(name string) (string, error) {
	stream, answer, err := f.request(opLink, name)
	if err == nil {
		hangUp(stream)
	}
	return string(answer.Data), err
}

func (f *files) ReadDir(name string) (all []fs.DirEntry, _ error) {
	stream, answer, err := f.request(opList, name)
	if err != nil {
		return nil, err
	}
	defer hangUp(stream)
	for ; err == nil && len(answer.Entries) > 0; answer, err = await(context.Background(), stream) {
		for _, e := range answer.Entries {
			if f.entries.Add(-1) < 0 || !e.plausible() || len(all) > 0 && all[len(all)-1].Name() >= e.Name() {
				return nil, &fs.PathError{Op: opList, Path: name, Err: errImplausible}
			}
			all = append(all, fs.FileInfoToDirEntry(e))
		}
	}
	return all, err
}

func (f *files) Open(name string) (fs.File, error) {
	stream, answer, err := f.request(opRead, name)
	if err != nil {
		return nil, err
	}
	info := answer.Entries[0]
	return &file{Reader: io.LimitReader(impatient{stream}, info.Size()), stream: stream, info: info}, nil
}

type file struct {
	io.Reader
	stream *yamux.Stream
	info   entry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *file) Close() error               { return f.stream.Reset() }
