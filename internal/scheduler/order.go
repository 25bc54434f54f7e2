package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"sbx/internal/input"
	"sbx/jobs"
)

// mostJobs bounds a batch, with its samples, and so the memory of its order.
const mostJobs = 10_000_000

var orderSeed = maphash.MakeSeed()

// An order checks that the samples of each job stand together, which finding a
// job by its id relies on. It keeps only a hash of each id.
type order struct {
	lastID     string
	lastSample int
	runs       []run
}

type run struct {
	hash  uint64
	first int
}

// add takes in the job that has a number.
func (o *order) add(job *jobs.Job, number int) error {
	if number > mostJobs {
		return input.WithHint(fmt.Errorf("the batch has more than %d jobs", mostJobs), "split it into several batches, or take fewer samples")
	}
	if len(o.runs) == 0 || job.ID != o.lastID {
		o.runs = append(o.runs, run{maphash.String(orderSeed, job.ID), number})
	} else if job.Sample <= o.lastSample {
		return errors.New("it has the id of the job before it, so its sample must be higher")
	}
	o.lastID, o.lastSample = job.ID, job.Sample
	return nil
}

// check finds an id that came back after another.
func (o *order) check() error {
	slices.SortFunc(o.runs, func(a, b run) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.first, b.first)) })
	for i := 1; i < len(o.runs); i++ {
		if a, b := o.runs[i-1], o.runs[i]; a.hash == b.hash {
			return invalid("jobs %d and %d have the same id; the samples of a job must stand together", a.first, b.first)
		}
	}
	return nil
}
