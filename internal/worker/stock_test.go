package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
)

// A yard counts what a stock has made and what it has given back. The end-to-end tests use real sandboxes.
type yard struct {
	*stock
	made, held, closed atomic.Int64
	full               bool
	fault              error
}

type token struct {
	tiers.Sandbox
	from *yard
	spec tiers.Spec
}

func (t *token) Close() error {
	t.from.closed.Add(1)
	return nil
}

func inYard(t *testing.T, test func(*testing.T, *yard)) {
	synctest.Test(t, func(t *testing.T) {
		y := &yard{}
		y.stock = newStock(2, func(int64) bool { return !y.full }, slog.New(slog.DiscardHandler))
		test(t, y)
		if y.close(); y.held.Load() != 0 || y.closed.Load() != y.made.Load() {
			t.Errorf("of %d spares, %d were closed and %d still hold their image", y.made.Load(), y.closed.Load(), y.held.Load())
		}
	})
}

// job asks as a job does, and returns the spare that it was given, or nil.
func (y *yard) job(spec tiers.Spec, waiting int) *token {
	defer synctest.Wait()
	spare := y.take(context.Background(), spec, waiting, func(context.Context) (tiers.Sandbox, func(), error) {
		if y.fault != nil {
			return nil, nil, y.fault
		}
		y.made.Add(1)
		y.held.Add(1)
		return &token{from: y, spec: spec}, func() { y.held.Add(-1) }, nil
	})
	if spare == nil {
		return nil
	}
	_ = spare.Close()
	return spare.(*token)
}

func specWith(memoryMB int64) tiers.Spec {
	c := capability.Default()
	c.Limits.MaxMemoryMB = memoryMB
	return tiers.Spec{Capability: c}
}

func TestASpareGoesToOneJobOfItsOwnKind(t *testing.T) {
	inYard(t, func(t *testing.T, y *yard) {
		given := map[*token]bool{}
		for i := range 20 {
			memoryMB := int64(100 + i%2)
			spare := y.job(specWith(memoryMB), 10)
			if spare == nil {
				continue
			}
			if given[spare] || spare.spec.Capability.Limits.MaxMemoryMB != memoryMB {
				t.Fatalf("job %d was given a sandbox that is not its own", i)
			}
			given[spare] = true
		}
		if len(given) != 16 { // of each kind, the second job has the first spare made
			t.Errorf("%d jobs had a spare, want 16", len(given))
		}
	})
}

func TestASpareThatNoJobTakesIsRemoved(t *testing.T) {
	inYard(t, func(t *testing.T, y *yard) {
		y.job(specWith(100), 10)
		y.job(specWith(100), 10)
		time.Sleep(spareLife + time.Millisecond)
		if synctest.Wait(); y.made.Load() != 1 || y.closed.Load() != 1 || y.job(specWith(100), 10) != nil {
			t.Errorf("%d were made and %d removed", y.made.Load(), y.closed.Load())
		}
	})
}

func TestWhenThereAreNoSpares(t *testing.T) {
	mounted, called := specWith(100), specWith(100)
	mounted.Capability.Filesystem.Mounts, called.Caller = []capability.Mount{{}}, &tiers.Caller{}
	for name, job := range map[string]func(*yard) *token{
		"no job is waiting":    func(y *yard) *token { return y.job(specWith(100), 0) },
		"a folder is mounted":  func(y *yard) *token { return y.job(mounted, 10) },
		"there is a caller":    func(y *yard) *token { return y.job(called, 10) },
		"memory is all in use": func(y *yard) *token { y.full = true; return y.job(specWith(100), 10) },
		"jobs are slow":        func(y *yard) *token { time.Sleep(spareLife); return y.job(specWith(100), 10) },
		"none can be made":     func(y *yard) *token { y.fault = errors.New("no"); return y.job(specWith(100), 10) },
	} {
		inYard(t, func(t *testing.T, y *yard) {
			for range 5 {
				if job(y) != nil || y.made.Load() > 0 {
					t.Errorf("there is a spare although %s", name)
				}
			}
		})
	}
}
