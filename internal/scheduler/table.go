package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/queue"
	"sbx/jobs"
)

const (
	// mostRows bounds all tables together. A row takes about 250 bytes.
	mostRows   = 2_000_000
	mostTables = 8
	// tableLife is how long a table is kept up once nobody asks for it.
	tableLife = 2 * time.Minute
	// longestCell is in bytes.
	longestCell = 256
)

// A row is a job and its last record.
type row struct {
	id, task, labels string
	sample, class    int
	round, attempts  int
	phase            queue.Phase
	status           jobs.Status
	limit            jobs.Limit
	worker, message  string
	score            *float64 // nil if the status implies it
	seconds          float64
	spend            jobs.Spend
}

func cell(text string) string {
	if len(text) <= longestCell {
		return text
	}
	return strings.ToValidUTF8(text[:longestCell], "") + "…"
}

func readRow(m manifest, index int) (r row, _ error) {
	line, err := m.Line(index)
	if err != nil {
		return r, err
	}
	var job struct {
		ID, Task string
		Sample   int
		Labels   map[string]string
	}
	if err := json.Unmarshal(line, &job); err != nil {
		return r, fmt.Errorf("the stored job %d is damaged: %w", index+1, err)
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(job.Labels)) {
		labels = append(labels, key+"="+job.Labels[key])
	}
	r = row{id: cell(job.ID), task: cell(job.Task), sample: job.Sample, labels: cell(strings.Join(labels, " "))}
	r.class, err = m.Class(index)
	return r, err
}

func (r *row) take(record *queue.Record) {
	r.round, r.attempts, r.phase, r.status, r.limit = record.Round, record.Attempts, record.Phase, record.Status, record.Limit
	r.worker, r.message, r.score, r.seconds, r.spend = record.Worker, record.Message, record.Score, record.Seconds, record.Spend
}

// A table holds a batch's rows in memory and keeps them current, so that a search
// reads nothing from the store.
type table struct {
	total int
	stop  context.CancelFunc
	idle  *time.Timer
	used  time.Time // under the lock of tables

	mu   sync.RWMutex
	rows []row
	seq  uint64 // of the last record taken in
	err  error  // why it is no longer kept up
}

// fill reads the manifest, and then follows the records until ctx ends.
func (t *table) fill(ctx context.Context, q *queue.Queue, batch *queue.Batch) error {
	m := q.OpenManifest(ctx, batch)
	for index := range batch.Total {
		r, err := readRow(m, index)
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.rows = append(t.rows, r)
		t.mu.Unlock()
	}
	return q.Follow(ctx, batch.ID, 0, func(event queue.Event) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.seq = event.Seq; event.Index >= 0 && event.Index < len(t.rows) {
			t.rows[event.Index].take(&event.Record)
		}
		return nil
	})
}

// await reports whether the table has reached a record within some time.
func (t *table) await(ctx context.Context, seq uint64, wait time.Duration) (bool, error) {
	for deadline := time.Now().Add(wait); ; time.Sleep(5 * time.Millisecond) {
		t.mu.RLock()
		current, err := len(t.rows) == t.total && t.seq >= seq, t.err
		t.mu.RUnlock()
		if current {
			return true, nil
		} else if err = cmp.Or(ctx.Err(), err); err != nil || time.Now().After(deadline) {
			return false, err
		}
	}
}

// tables are those of the batches that were last asked for.
type tables struct {
	mu     sync.Mutex
	open   map[string]*table
	closed bool
}

// of returns a batch's table, which may have only begun to fill.
func (ts *tables) of(q *queue.Queue, batch *queue.Batch) *table {
	key := fmt.Sprint(batch.ID, batch.CreatedAt.UnixNano()) // an id can be used again once its batch is removed
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.open[key]
	if t == nil {
		ts.makeRoom(batch.Total)
		ctx, stop := context.WithCancel(context.Background())
		if t = (&table{total: batch.Total, rows: make([]row, 0, batch.Total), stop: stop, idle: time.AfterFunc(tableLife, stop)}); ts.closed {
			stop()
		}
		ts.open[key] = t
		go func() { ts.drop(key, t, t.fill(ctx, q, batch)) }()
	}
	t.used = time.Now()
	t.idle.Reset(tableLife)
	return t
}

func (ts *tables) makeRoom(rows int) {
	if ts.open == nil {
		ts.open = map[string]*table{}
	}
	newestFirst := func(a, b string) int { return ts.open[b].used.Compare(ts.open[a].used) }
	for i, key := range slices.SortedFunc(maps.Keys(ts.open), newestFirst) {
		if rows += ts.open[key].total; rows > mostRows || i+1 >= mostTables {
			ts.open[key].stop()
			delete(ts.open, key)
		}
	}
}

func (ts *tables) drop(key string, t *table, why error) {
	t.stop()
	t.mu.Lock()
	t.err = fmt.Errorf("%w: list the jobs: %w", queue.ErrUnavailable, why)
	t.mu.Unlock()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.open[key] == t {
		delete(ts.open, key)
	}
}

func (ts *tables) close() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.closed = true
	for _, t := range ts.open {
		t.stop()
	}
}
