package queue

import (
	"context"
	"sync"
)

// recordsAhead is how many records are asked for at once.
const recordsAhead = 64

// A RecordReader is Queue.Record, or stands in for it.
type RecordReader func(ctx context.Context, ref Ref, round int) (*Record, error)

// ReadAhead returns a reader for one walk, in order, over the jobs of a round that come
// before an index. It waits for the broker once for many records.
func (q *Queue) ReadAhead(end int) RecordReader {
	type answer struct {
		record *Record
		err    error
	}
	var first int
	var page []answer
	return func(ctx context.Context, ref Ref, round int) (*Record, error) {
		if ref.Index < first || ref.Index >= first+len(page) {
			first, page = ref.Index, make([]answer, max(1, min(recordsAhead, end-ref.Index)))
			var all sync.WaitGroup
			for i := range page {
				all.Go(func() { page[i].record, page[i].err = q.Record(ctx, Ref{ref.Batch, first + i}, round) })
			}
			all.Wait()
		}
		return page[ref.Index-first].record, page[ref.Index-first].err
	}
}
