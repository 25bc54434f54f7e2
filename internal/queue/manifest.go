package queue

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A manifest is two blobs: the jobs as lines of JSON, and an index with eight
// bytes for each job, which hold the offset of its line and then its class.
const (
	linesBlob = "jobs"
	indexBlob = "index"
	entrySize = 8
	classBits = 16
)

// PutManifest stores the jobs that next returns, until it returns io.EOF. A line
// has no line break in it.
func (d *Draft) PutManifest(ctx context.Context, next func() (line []byte, class int, err error)) error {
	lines, index := d.q.newBlobWriter(ctx, d.blob(linesBlob)), d.q.newBlobWriter(ctx, d.blob(indexBlob))
	for offset := uint64(0); ; {
		line, class, err := next()
		if errors.Is(err, io.EOF) {
			return errors.Join(lines.Close(), index.Close())
		}
		if err == nil {
			_, err = index.Write(binary.BigEndian.AppendUint64(nil, offset<<classBits|uint64(class)))
		}
		if err == nil {
			_, err = lines.Write(line)
		}
		if err == nil {
			_, err = lines.Write([]byte{'\n'})
		}
		if err != nil {
			return err
		}
		offset += uint64(len(line)) + 1
	}
}

// Manifest reads the jobs of a batch. It is not safe for concurrent use.
type Manifest struct {
	lines, index, plan *blob
	reader             *bufio.Reader
}

// OpenManifest returns a reader that works until ctx ends.
func (q *Queue) OpenManifest(ctx context.Context, batch *Batch) *Manifest {
	const places = 8 // classes are read at different ones
	open := func(name string) *blob { return &blob{ctx: ctx, q: q, name: batch.draft().blob(name), keep: places} }
	m := &Manifest{lines: open(linesBlob), index: open(indexBlob), reader: bufio.NewReader(nil)}
	if batch.Round.Plan != "" {
		m.plan = open(batch.Round.Plan)
	}
	return m
}

func (m *Manifest) entry(index int) (offset int64, class int, err error) {
	var data [entrySize]byte
	if _, err := m.index.ReadAt(data[:], int64(index)*entrySize); err != nil {
		return 0, 0, short(m.index, err)
	}
	entry := binary.BigEndian.Uint64(data[:])
	return int64(entry >> classBits), int(entry % (1 << classBits)), nil
}

// Class returns the class of a job.
func (m *Manifest) Class(index int) (int, error) {
	_, class, err := m.entry(index)
	return class, err
}

// Line returns a job as JSON.
func (m *Manifest) Line(index int) ([]byte, error) {
	offset, _, err := m.entry(index)
	if err != nil {
		return nil, err
	}
	m.reader.Reset(m.lines.from(offset))
	line, err := m.reader.ReadBytes('\n')
	return line, short(m.lines, err)
}

// Planned reports whether the batch's round runs a job.
func (m *Manifest) Planned(index int) (bool, error) {
	if m.plan == nil {
		return true, nil
	}
	var bits [1]byte
	_, err := m.plan.ReadAt(bits[:], int64(index/8))
	return bits[0]&(1<<(index%8)) != 0, short(m.plan, err)
}

func short(b *blob, err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the stored %s ends early", b.name)
	}
	return err
}

// PutPlan stores which jobs a new round of a batch runs, and returns the name
// for Round.Plan.
func (q *Queue) PutPlan(ctx context.Context, batch *Batch, planned []bool) (string, error) {
	bits := make([]byte, len(planned)/8+1)
	for index, yes := range planned {
		if yes {
			bits[index/8] |= 1 << (index % 8)
		}
	}
	name := "plan-" + rand.Text()[:10]
	return name, q.putBlob(ctx, batch.draft().blob(name), bytes.NewReader(bits))
}
