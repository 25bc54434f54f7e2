// Package layer applies the layers of an OCI image to a folder. They are hostile:
// each path is resolved as it would be inside the image, so none leads out.
// It also writes and unpacks checkpoints, which are layers too.
package layer

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strings"
	"time"

	"sbx/internal/tiers"
)

const (
	whiteout = ".wh."
	opaque   = whiteout + whiteout + ".opq"
	// literalRecord marks an entry that only has the name of a whiteout.
	literalRecord = "SBX.literal"

	// A checkpoint's paths leave room for that of the cache, and can be walked with few descriptors.
	longestPath, deepest = 3072, 512
)

// Errors that trying again does not mend.
var (
	ErrMalformed = errors.New("it is malformed")
	ErrNoRoom    = errors.New("it unpacks to too many bytes")
)

func malformed(err error) error { return fmt.Errorf("%w: %w", ErrMalformed, err) }

// Owner is a file's user, group and mode, as its image has them.
type Owner struct {
	UID, GID int
	Mode     uint32
}

// Header describes an entry of a checkpoint, by its clean absolute path.
func Header(at string, kind byte, owner Owner, modified time.Time) *tar.Header {
	h := &tar.Header{
		Name: at[1:], Typeflag: kind, Uid: owner.UID, Gid: owner.GID, Mode: harmless(int64(owner.Mode), kind),
		ModTime: modified, Format: tar.FormatPAX,
	}
	if strings.HasPrefix(path.Base(at), whiteout) {
		h.PAXRecords = map[string]string{literalRecord: "1"}
	}
	return h
}

// harmless drops the set-id bits, but for that by which a folder passes on its group.
func harmless(mode int64, kind byte) int64 {
	if kind == tar.TypeDir {
		return mode & 0o3777
	}
	return mode & 0o1777
}

// Hides reports whether an entry is a whiteout, or makes its folder opaque.
func Hides(h *tar.Header) bool {
	return strings.HasPrefix(path.Base(h.Name), whiteout) && h.PAXRecords[literalRecord] == ""
}

// Fits returns why a checkpoint that has so much room left cannot take an entry, or nil.
func Fits(h *tar.Header, cost, room int64) error {
	if tooDeep(path.Clean("/" + h.Name)) {
		return fmt.Errorf("%w: %.100q goes past %d bytes or %d folders", tiers.ErrUnsavable, "/"+h.Name, longestPath, deepest)
	}
	if cost > room {
		return fmt.Errorf("%w: with %.200q they pass max_disk_mb", tiers.ErrUnsavable, "/"+h.Name)
	}
	return nil
}

// LeaveRoom returns the room of Leave for a job whose limit is so many bytes.
func LeaveRoom(limit int64) int64 { return 2*limit + 256<<20 }

// Read visits each entry of a checkpoint, and then checks its digest.
func Read(ctx context.Context, c *tiers.Checkpoint, visit func(*tar.Header, io.Reader) error) error {
	return readCheckpoint(ctx, c, math.MaxInt64, io.Discard, visit)
}

// A source counts what is read, and tells a fault of the transfer from one of the archive.
type source struct {
	ctx  context.Context // of one archive
	from io.Reader
	room int64
	err  error
}

func (s *source) Read(p []byte) (n int, err error) {
	if s.err == nil {
		s.err = s.ctx.Err()
	}
	if s.err != nil {
		return 0, s.err
	}
	n, err = s.from.Read(p)
	if s.room -= int64(n); s.room < 0 {
		err = ErrNoRoom
	}
	if err != io.EOF { // a wrapped one is a transfer that broke off
		s.err = err
	}
	return n, err
}

// stopped returns why no more may be read, if that is no fault of the content.
func (s *source) stopped() error {
	if errors.Is(s.err, ErrNoRoom) {
		return s.err
	}
	return s.ctx.Err()
}

// readCheckpoint visits each entry, copies all bytes to raw, and checks the digest if there is one.
func readCheckpoint(ctx context.Context, c *tiers.Checkpoint, room int64, raw io.Writer, visit func(*tar.Header, io.Reader) error) (err error) {
	sum, from := sha256.New(), c.Open()
	if closer, ok := from.(io.Closer); ok {
		defer closer.Close()
	}
	in := &source{ctx: ctx, from: io.TeeReader(from, io.MultiWriter(sum, raw)), room: room}
	for archive := tar.NewReader(bufio.NewReaderSize(in, 1<<16)); err == nil; {
		header, failure := archive.Next()
		if errors.Is(failure, io.EOF) {
			break
		}
		switch {
		case failure != nil && !errors.Is(failure, tar.ErrInsecurePath):
			err = malformed(failure)
		case isSparse(header):
			err = malformed(fmt.Errorf("%.200q is a sparse file", header.Name))
		default:
			err = visit(header, archive)
		}
	}
	if err == nil || errors.Is(err, ErrMalformed) {
		_, _ = io.Copy(io.Discard, in) // which keeps its error
	}
	switch {
	case errors.Is(err, ErrNoRoom) || errors.Is(in.err, ErrNoRoom):
		return fmt.Errorf("%w: it is larger than the worker's whole cache", tiers.ErrBadCheckpoint)
	case in.err != nil:
		return fmt.Errorf("read the checkpoint: %w", in.err)
	case err != nil && !errors.Is(err, ErrMalformed):
		return fmt.Errorf("unpack the checkpoint: %w", err)
	case c.SHA256 != "" && hex.EncodeToString(sum.Sum(nil)) != c.SHA256:
		return tiers.ErrCheckpointDigest
	case err != nil:
		return fmt.Errorf("%w: %s", tiers.ErrBadCheckpoint, err.Error())
	}
	return nil
}

func tooDeep(name string) bool { return len(name) > longestPath || strings.Count(name, "/") > deepest }

// isSparse reports whether a file has holes. sbx writes none such, and the length of an archive would not bound it.
func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return header.Typeflag == tar.TypeGNUSparse
}
