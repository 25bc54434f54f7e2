package azure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"sbx/internal/tiers/azure/internal/keeper"
)

const (
	mostListed = 1 << 20  // entries of one folder
	mostHeld   = 16 << 20 // bytes of files that came with listings
)

// A view shows the workspace with the job's rights. A small file comes with the listing
// of its folder, and the next Open of it has the content of that moment.
type view struct {
	box  *sandbox
	mu   sync.Mutex
	held map[string]*file
	size int
}

func (b *sandbox) Files() (fs.FS, error) {
	return &view{box: b, held: map[string]*file{}}, b.flush(context.Background())
}

// ask returns the first entry of the answer, and the stream that has the rest.
func (v *view) ask(op, name string) (*file, error) {
	if !fs.ValidPath(name) || strings.Contains(name, "\x00") {
		return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	stream, err := v.box.session.Open(context.Background(), request{"op": op, "path": []byte(name)})
	if err != nil {
		return nil, err
	}
	f := &file{view: v, name: name, stream: stream}
	_ = stream.CloseWrite() // reading tells of a loss
	_ = stream.SetReadDeadline(time.Now().Add(longestOrder))
	if f.entry, f.content, err = receiveEntry(stream); err != nil {
		stream.Abort()
		return nil, &fs.PathError{Op: op, Path: name, Err: err}
	}
	f.Name = []byte(path.Base(name))
	return f, nil
}

func (v *view) Open(name string) (fs.File, error) {
	v.mu.Lock()
	f := v.held[name]
	delete(v.held, name)
	v.mu.Unlock()
	if f != nil {
		return f, nil
	}
	f, err := v.ask("open", name)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (v *view) hold(f *file) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.size += int(f.Size) + len(f.name); v.size > mostHeld {
		v.held, v.size = map[string]*file{}, 0
	}
	v.held[f.name] = f
}

func (v *view) Lstat(name string) (fs.FileInfo, error) {
	f, err := v.ask("look", name)
	if err != nil {
		return nil, err
	}
	defer f.stream.Abort()
	return f.Stat()
}

func (v *view) ReadLink(name string) (string, error) {
	f, err := v.ask("look", name)
	if err != nil {
		return "", err
	}
	if f.stream.Abort(); f.Kind != kindLink {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return string(f.Target), nil
}

type file struct {
	entry
	view    *view
	name    string
	content io.Reader
	stream  *keeper.Stream // nil if it came with a listing
	listed  bool
	listing []fs.DirEntry // what ReadDir has not returned yet
}

func (f *file) Stat() (fs.FileInfo, error) { return f.header().FileInfo(), nil }

func (f *file) Read(p []byte) (int, error) {
	if f.Kind == kindFolder {
		return 0, &fs.PathError{Op: "read", Path: f.name, Err: syscall.EISDIR}
	} else if f.stream != nil {
		_ = f.stream.SetReadDeadline(time.Now().Add(longestOrder))
	}
	return f.content.Read(p)
}

func (f *file) ReadDir(n int) ([]fs.DirEntry, error) {
	if f.Kind != kindFolder {
		return nil, &fs.PathError{Op: "readdir", Path: f.name, Err: syscall.ENOTDIR}
	}
	if !f.listed {
		f.listed = true
		if err := eachEntry(f.stream, f.list); err != nil {
			return nil, &fs.PathError{Op: "readdir", Path: f.name, Err: err}
		}
	}
	if n > 0 && len(f.listing) == 0 {
		return nil, io.EOF
	} else if n <= 0 || n > len(f.listing) {
		n = len(f.listing)
	}
	some := slices.Clip(f.listing[:n])
	f.listing = f.listing[n:]
	return some, nil
}

func (f *file) list(e entry, content io.Reader) error {
	name := string(e.Name)
	if name == "." || name == ".." || name != path.Base(name) || name == "/" || len(name) > longestName || e.More {
		return fmt.Errorf("the sandbox's keeper listed %.100q", name)
	} else if len(f.listing) == mostListed {
		return errors.New("it has too many entries")
	}
	e.Target = nil
	f.listing = append(f.listing, fs.FileInfoToDirEntry(e.header().FileInfo()))
	data, err := io.ReadAll(content)
	if e.Kind == kindFile && e.Mode&0o400 != 0 && int64(len(data)) == e.Size {
		f.view.hold(&file{entry: e, view: f.view, name: path.Join(f.name, name), content: bytes.NewReader(data)})
	}
	return err
}

func (f *file) Close() error {
	if f.stream != nil {
		f.stream.Abort()
	}
	return nil
}
