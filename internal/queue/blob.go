package queue

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/klauspost/compress/s2"
)

// A blob is a run of chunks, each an S2 block on a subject of its own, that ends
// with one shorter than chunkSize. It never changes. Unlike the object store's,
// its subjects name the batch, so one purge removes all that a batch stored, and
// reading needs no consumer.
const chunkSize = 512 << 10

// blobName is the subject of a blob's chunks, less their number.
type blobName string

func batchBlobs(batch string) string { return "sbx.blob." + batch + "." }

func outputBlob(ref Ref, record *Record, name string) blobName {
	return blobName(batchBlobs(ref.Batch) + "out." + record.Nonce + "." + name)
}

func outcomeBlob(ref Ref, record *Record) blobName { return outputBlob(ref, record, "outcome") }

func artifactBlob(ref Ref, record *Record, n int) blobName {
	return outputBlob(ref, record, "artifact-"+strconv.Itoa(n))
}

func (n blobName) chunk(number int64) string { return string(n) + "." + strconv.FormatInt(number, 10) }

// putBlob stores all of r. Storing the same bytes again is harmless; other bytes
// give ErrConflict.
func (q *Queue) putBlob(ctx context.Context, name blobName, r io.Reader) error {
	w := q.newBlobWriter(ctx, name)
	if _, err := io.Copy(w, r); err != nil {
		return err
	}
	return w.Close()
}

// A blobWriter stores a blob, which is whole once it is closed.
type blobWriter struct {
	ctx    context.Context // io.Writer has no place for one
	q      *Queue
	name   blobName
	number int64
	buffer []byte
}

func (q *Queue) newBlobWriter(ctx context.Context, name blobName) *blobWriter {
	return &blobWriter{ctx: ctx, q: q, name: name}
}

func (w *blobWriter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		part := p[n:min(len(p), n+chunkSize-len(w.buffer))]
		w.buffer, n = append(w.buffer, part...), n+len(part)
		if len(w.buffer) == chunkSize {
			err = w.flush()
		}
	}
	return n, err
}

func (w *blobWriter) Close() error { return w.flush() }

func (w *blobWriter) flush() error {
	if _, err := w.q.append(w.ctx, streamBlobs, w.name.chunk(w.number), s2.Encode(nil, w.buffer), 0); err != nil {
		return fmt.Errorf("store %s: %w", w.name, err)
	}
	w.number, w.buffer = w.number+1, w.buffer[:0]
	return nil
}

// blob reads a blob, and keeps the chunks that it read last.
type blob struct {
	ctx   context.Context // io.ReaderAt has no place for one
	q     *Queue
	name  blobName
	keep  int
	cache []chunk // newest first
}

type chunk struct {
	number int64
	data   []byte
}

func (q *Queue) readBlob(ctx context.Context, name blobName) io.Reader {
	return (&blob{ctx: ctx, q: q, name: name, keep: 1}).from(0)
}

func (b *blob) from(offset int64) io.Reader {
	return io.NewSectionReader(b, offset, math.MaxInt64-offset)
}

func (b *blob) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		data, err := b.chunk(offset / chunkSize)
		if err != nil {
			return n, err
		}
		within := int(offset % chunkSize)
		if within >= len(data) {
			return n, io.EOF
		}
		copied := copy(p[n:], data[within:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}

func (b *blob) chunk(number int64) ([]byte, error) {
	if i := slices.IndexFunc(b.cache, func(c chunk) bool { return c.number == number }); i >= 0 {
		return b.cache[i].data, nil
	}
	msg, err := b.q.last(b.ctx, streamBlobs, b.name.chunk(number))
	var data []byte
	if err == nil {
		data, err = unpack(msg.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", b.name, err)
	}
	b.cache = slices.Insert(b.cache[:min(len(b.cache), b.keep-1)], 0, chunk{number, data})
	return data, nil
}

func unpack(block []byte) ([]byte, error) {
	if size, err := s2.DecodedLen(block); err == nil && size > chunkSize {
		return nil, s2.ErrTooLarge
	}
	return s2.Decode(nil, block)
}

// OpenArtifact reads the nth artifact of the result in a record.
func (q *Queue) OpenArtifact(ctx context.Context, ref Ref, record *Record, n int) io.Reader {
	return q.readBlob(ctx, artifactBlob(ref, record, n))
}
