//go:build unix

package queue_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"sbx/internal/queue"
	"sbx/internal/queuetest"
)

func TestWhatTheBrokerCannotReadIsNotTakenForMissing(t *testing.T) {
	b := queuetest.Start(t)
	n := newNode(t, b, "worker")
	must(t, n.claim(n.next()).Finish(t.Context(), verdict("kept")))
	marks, err := n.Marks(t.Context())
	must(t, err)
	b.Stop()
	b.Resume()
	runtime.GC() // which takes the blocks that it has read

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	q := b.Connect()
	var all sync.WaitGroup
	all.Go(func() {
		if _, err := q.Batch(ctx, ref.Batch); errors.Is(err, queue.ErrNotFound) {
			t.Error("the batch is said to be gone")
		}
	})
	all.Go(func() {
		if list, err := q.Batches(ctx); err == nil && len(list) != 1 {
			t.Errorf("%d batches are listed", len(list))
		}
	})
	all.Go(func() {
		if record, err := q.Record(ctx, ref, 0); err == nil && record.Phase != queue.Ended {
			t.Errorf("the job's record is %+v", record)
		}
	})
	all.Go(func() { _ = q.Tidy(ctx, marks[0]) }) // which erases a batch that is gone
	all.Wait()
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))

	if result, err := q.Result(t.Context(), ref, n.record()); err != nil || result == nil || result.Stdout != "kept" {
		t.Errorf("got %+v, %v", result, err)
	}
}
