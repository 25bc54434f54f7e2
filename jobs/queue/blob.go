package queue

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
)

// A blob is a run of chunks, each on a subject of its own, that ends with one
// shorter than chunkSize. It never changes. Unlike the object store's, its
// subjects name the batch, so one purge removes all that a batch stored, and
// reading needs no consumer.
const chunkSize = 512 << 10

// Names of a batch's blobs.
const manifestBlob = "jobs"

func uploadBlob(sha256 string) string { return "upload-" + sha256 }

func outcomeBlob(nonce string) string { return "outcome-" + nonce }

func artifactBlob(nonce string, n int) string { return "artifact-" + nonce + "-" + strconv.Itoa(n) }

func chunkSubject(batch, name string, chunk int64) string {
	return "sbx.blob." + batch + "." + name + "." + strconv.FormatInt(chunk, 10)
}

// putBlob stores all of r. Storing the same bytes again is harmless; other bytes
// give ErrConflict.
func (q *Queue) putBlob(ctx context.Context, batch, name string, r io.Reader) error {
	var buf bytes.Buffer
	for chunk := int64(0); ; chunk++ {
		buf.Reset()
		if _, err := buf.ReadFrom(io.LimitReader(r, chunkSize)); err != nil {
			return err
		}
		if _, err := q.append(ctx, streamBlobs, chunkSubject(batch, name, chunk), buf.Bytes(), 0); err != nil {
			return fmt.Errorf("store %s: %w", name, err)
		}
		if buf.Len() < chunkSize {
			return nil
		}
	}
}

// blob reads a blob, and keeps the last chunk that it read.
type blob struct {
	ctx         context.Context // io.ReaderAt has no place for one
	q           *Queue
	batch, name string
	chunk       int64
	data        []byte
}

func (q *Queue) openBlob(ctx context.Context, batch, name string) *blob {
	return &blob{ctx: ctx, q: q, batch: batch, name: name, chunk: -1}
}

func (b *blob) from(offset int64) io.Reader {
	return io.NewSectionReader(b, offset, math.MaxInt64-offset)
}

func (b *blob) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		if chunk := offset / chunkSize; chunk != b.chunk {
			msg, err := b.q.last(b.ctx, streamBlobs, chunkSubject(b.batch, b.name, chunk))
			if err != nil {
				return n, fmt.Errorf("read %s of batch %s: %w", b.name, b.batch, err)
			}
			b.chunk, b.data = chunk, msg.Data
		}
		within := int(offset % chunkSize)
		if within >= len(b.data) {
			return n, io.EOF
		}
		copied := copy(p[n:], b.data[within:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}

// PutUpload stores an upload of a batch under its digest, which the caller checks.
func (q *Queue) PutUpload(ctx context.Context, batch, sha256 string, r io.Reader) error {
	return q.putBlob(ctx, batch, uploadBlob(sha256), r)
}

// OpenUpload reads an upload.
func (q *Queue) OpenUpload(ctx context.Context, batch, sha256 string) io.Reader {
	return q.openBlob(ctx, batch, uploadBlob(sha256)).from(0)
}

// OpenArtifact reads the nth artifact of the result in a record.
func (q *Queue) OpenArtifact(ctx context.Context, ref Ref, record *Record, n int) io.Reader {
	return q.openBlob(ctx, ref.Batch, artifactBlob(record.Nonce, n)).from(0)
}

// PutManifest stores the jobs of a batch: one a line, as JSON.
func (q *Queue) PutManifest(ctx context.Context, batch string, r io.Reader) error {
	return q.putBlob(ctx, batch, manifestBlob, r)
}

// Line is one job of a manifest.
type Line struct {
	Offset int64
	JSON   []byte // with its line break
}

// End returns the offset of the next line.
func (l Line) End() int64 { return l.Offset + int64(len(l.JSON)) }

// Manifest reads the jobs of a batch. It is not safe for concurrent use.
type Manifest struct {
	blob   *blob
	reader *bufio.Reader
	offset int64
}

// OpenManifest returns a reader that works until ctx ends.
func (q *Queue) OpenManifest(ctx context.Context, batch string) *Manifest {
	m := &Manifest{blob: q.openBlob(ctx, batch, manifestBlob)}
	m.reader = bufio.NewReader(m.blob.from(0))
	return m
}

// At returns the line that starts at an offset. Reading on from the last is cheapest.
func (m *Manifest) At(offset int64) (Line, error) {
	if offset != m.offset {
		m.reader.Reset(m.blob.from(offset))
	}
	text, err := m.reader.ReadBytes('\n')
	if m.offset = offset + int64(len(text)); errors.Is(err, io.EOF) {
		err = fmt.Errorf("the jobs of batch %s end early", m.blob.batch)
	}
	return Line{Offset: offset, JSON: text}, err
}
