package azure

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"sbx/internal/tiers/azure/internal/keeper"
)

// The kinds of entry. The keeper also knows of special files.
const (
	kindFile, kindFolder, kindLink, kindHardLink = "file", "folder", "link", "hard"
	kindEmptied                                  = "emptied" // a folder that loses what was restored in it
	kindEnd                                      = "end"     // of a transfer
)

// An entry is a file on its way to or from the keeper, which thus needs to know no format of archive.
type entry struct {
	Name   []byte `json:"name,omitempty"`
	Kind   string `json:"kind,omitempty"`
	Mode   int64  `json:"mode"`
	Size   int64  `json:"size"`
	Time   int64  `json:"time"` // in Unix nanoseconds
	Target []byte `json:"target,omitempty"`
	// More says that the next message goes on with its content.
	More bool `json:"more,omitempty"`
}

func tarKinds() map[string]byte {
	return map[string]byte{kindFile: tar.TypeReg, kindFolder: tar.TypeDir, kindLink: tar.TypeSymlink, kindHardLink: tar.TypeLink}
}

// entryOf gives no kind to what the keeper cannot make.
func entryOf(h *tar.Header, name string) entry {
	e := entry{Name: []byte(name), Mode: h.Mode & 0o1777, Size: h.Size, Time: h.ModTime.UnixNano(), Target: []byte(h.Linkname)}
	for kind, flag := range tarKinds() {
		if flag == h.Typeflag {
			e.Kind = kind
		}
	}
	return e
}

func (e entry) header() *tar.Header {
	h := &tar.Header{Name: string(e.Name), Typeflag: tar.TypeFifo, Mode: e.Mode & 0o777, Size: e.Size, ModTime: time.Unix(0, e.Time), Linkname: string(e.Target)}
	if flag, known := tarKinds()[e.Kind]; known {
		h.Typeflag = flag
	}
	if e.Kind == kindFolder {
		h.Name += "/"
	}
	return h
}

// A visitor gets an entry, and the content if it is a file.
type visitor func(entry, io.Reader) error

// push sends the keeper the entries that fill yields, and returns once it has made them.
func (b *sandbox) push(ctx context.Context, r request, fill func(yield visitor) error) error {
	return b.session.Call(ctx, r, func(stream *keeper.Stream) error {
		buffer := make([]byte, keeper.Chunk)
		err := fill(func(e entry, content io.Reader) error { return sendEntry(stream, e, content, buffer) })
		if err == nil {
			err = stream.Send(entry{Kind: kindEnd}, nil)
		}
		if err != nil && !errors.Is(err, keeper.ErrRefused) {
			return err
		}
		_ = stream.CloseWrite() // it may have failed already
		_, err = nextEntry(stream, new(entry))
		return err
	})
}

func sendEntry(stream *keeper.Stream, e entry, content io.Reader, buffer []byte) error {
	if e.Kind != kindFile {
		return stream.Send(e, nil)
	}
	for more := true; more; e = (entry{}) {
		part := bytes.NewBuffer(buffer[:0])
		_, err := io.CopyN(part, content, keeper.Chunk-bytes.MinRead) // so that it need not grow
		if more = err == nil; !more && err != io.EOF {                //nolint:errorlint // a wrapped one is a transfer that broke off
			return err
		}
		e.More = more
		if err := stream.Send(e, part.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// pull visits the entries that the keeper sends.
func (b *sandbox) pull(ctx context.Context, r request, visit visitor) error {
	return b.session.Call(ctx, r, func(stream *keeper.Stream) error {
		_ = stream.CloseWrite() // reading tells of a loss
		return eachEntry(stream, visit)
	})
}

func eachEntry(stream *keeper.Stream, visit visitor) error {
	for {
		e, content, err := receiveEntry(stream)
		if err != nil || e.Kind == kindEnd {
			return err
		}
		if err := visit(e, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
	}
}

func receiveEntry(stream *keeper.Stream) (e entry, _ *content, err error) {
	first, err := nextEntry(stream, &e)
	if err == nil && (e.Size < 0 || e.Size > 0 && e.Kind != kindFile) {
		err = fmt.Errorf("the sandbox's keeper gave %.100q a size of %d", e.Name, e.Size)
	}
	return e, &content{stream: stream, part: first, more: e.More, left: e.Size}, err
}

func nextEntry(stream *keeper.Stream, e *entry) ([]byte, error) {
	body, err := stream.Receive(e)
	if errors.Is(err, io.EOF) {
		err = keeper.ErrRefused
	}
	return body, err
}

// A content is that of a file as it arrives. It may be shorter than its entry says, and never longer.
type content struct {
	stream *keeper.Stream
	part   []byte
	more   bool
	left   int64
}

func (c *content) Read(p []byte) (n int, err error) {
	if len(c.part) == 0 && c.more {
		var next entry
		if c.part, err = nextEntry(c.stream, &next); err != nil {
			return 0, err
		}
		c.more = next.More
	}
	switch {
	case int64(len(c.part)) > c.left, len(c.part) == 0 && c.more:
		return 0, errors.New("the sandbox's keeper sent a file that does not end where it should")
	case len(c.part) == 0:
		return 0, io.EOF
	}
	n = copy(p, c.part)
	c.part, c.left = c.part[n:], c.left-int64(n)
	return n, nil
}
