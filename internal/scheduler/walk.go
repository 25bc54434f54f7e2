package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"sbx/internal/queue"
	"sbx/jobs"
)

// errEnough ends a walk over a batch's jobs or records.
var errEnough = errors.New("enough")

// A storedJob is one job of a batch's manifest.
type storedJob struct {
	queue.Ref
	*jobs.Job
	class int
}

// A selection is some of a batch's jobs. The zero value is all.
type selection struct {
	first int // the index to begin at
	// job, if named is set, is the id whose samples are meant or, failing that, a job_id.
	job   string
	named bool
}

// selectionOf reads a request's ?job=.
func selectionOf(r *http.Request) selection {
	query := r.URL.Query()
	return selection{job: query.Get("job"), named: query.Has("job")}
}

// eachJob visits some of a batch's jobs, in order.
func (s *Scheduler) eachJob(ctx context.Context, batch *queue.Batch, which selection, visit func(storedJob) error) error {
	manifest, first, found := s.Queue.OpenManifest(ctx, batch), which.first, which.first > 0
	if ref, ok := queue.ParseRef(which.job); ok && ref.Batch == batch.ID {
		first = max(first, ref.Index)
	}
	for index := first; index < batch.Total; index++ {
		job := storedJob{Ref: queue.Ref{Batch: batch.ID, Index: index}}
		var err error
		if _, job.Job, err = readJob(manifest, index); err != nil {
			return err
		}
		if which.named && job.ID != which.job && job.String() != which.job {
			if found { // samples stand together
				break
			}
			continue
		}
		if job.class, err = manifest.Class(index); err != nil {
			return err
		}
		found = true
		if err := visit(job); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	if !found {
		return fail(http.StatusNotFound, "sbx results "+batch.ID+" lists the jobs", "batch %s has no job %q", batch.ID, which.job)
	}
	return nil
}

func readJob(m manifest, index int) ([]byte, *jobs.Job, error) {
	line, err := m.Line(index)
	if err != nil {
		return nil, nil, err
	}
	job := &jobs.Job{}
	if err = json.Unmarshal(line, job); err == nil && job.Capability == nil {
		err = errors.New("it has no capability")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the stored job %d is damaged: %w", index+1, err)
	}
	return line, job, nil
}
