package report

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"sbx/internal/records"
	"sbx/jobs"
)

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAReportKeepsLittleOfEachResult(t *testing.T) {
	const total, mostBytesEach = 50_000, 250
	before := heapInUse()
	r, err := single(Source{Batch: &jobs.Batch{Total: total}, Results: func(visit func(*jobs.Result) error) error {
		for i := range total {
			result := &jobs.Result{Task: fmt.Sprint("task/", i), Stdout: strings.Repeat("x", 4096)}
			if err := visit(records.Decide(result, jobs.Failed, "exited with code 1")); err != nil {
				return err
			}
		}
		return nil
	}}, Options{})
	must(t, err)
	if each := (heapInUse() - before) / total; each > mostBytesEach {
		t.Errorf("it keeps %d bytes for each, want at most %d", each, mostBytesEach)
	}
	equal(t, "tasks and examples", []int{r.Tasks, len(r.Examples)}, "[50000 10]")
}
