package batchfile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sbx/internal/input"
	"sbx/jobs"
)

func TestALoopStopsAtItsDeadline(t *testing.T) {
	doc, err := input.Parse(fileKind, "b.yaml", strings.NewReader("stdin: '{{range 2}}a{{end}}'"))
	must(t, err)
	compiled, err := compile(doc)
	must(t, err)
	start := time.Now()
	_, err = compiled.expand(nil)
	must(t, err)
	if compiled.run.deadline.Before(start.Add(20 * time.Second)) {
		t.Errorf("the deadline is %v after the start", compiled.run.deadline.Sub(start))
	}
	compiled.run.deadline = start.Add(-time.Second)
	_, err = compiled.expandValue(doc, nil)
	equal(t, fmt.Sprint(err), "b.yaml, line 1: stdin: the template loops for more than 20s")
}

func TestPrintfReadsAWholeNumberOfBoundedLength(t *testing.T) {
	digits := strings.Repeat("7", 4300)
	got, err := new(expansion).printf("%d", digits)
	must(t, err)
	equal(t, got, digits)
	if _, err := new(expansion).printf("%d", digits+"7"); input.HintOf(err) == "" {
		t.Errorf("got %v", err)
	}
}

func TestTheLimitsOfABatchCountEarlierJobs(t *testing.T) {
	for want, fill := range map[string]func(*loader){
		"the batch has more than 10000000 jobs":                func(l *loader) { l.bundle.Count = maxJobs - 1 },
		"the batch's jobs are larger than the limit of 64 GiB": func(l *loader) { l.bytes = maxBatchBytes - 1500 },
	} {
		_, err := build(Options{}, ".", func(l *loader) error {
			fill(l)
			job := &jobs.Job{Stdin: strings.Repeat("x", 1000)}
			must(t, l.write(job))
			return l.write(job)
		})
		equal(t, fmt.Sprint(err), want)
	}
}
