package scheduler

import (
	"encoding/json"
	"fmt"

	"sbx/jobs"
	"sbx/jobs/queue"
)

// window is how many jobs of a batch may wait on the queue. The queue stays
// shallow, so a budget or a cancellation is only a matter of admitting no more.
const window = 64

// A ledger decides on a batch from its checkpoint. It changes nothing in the store.
type ledger struct {
	batch *queue.Batch
	*queue.Checkpoint
}

// fold takes in one record.
func (l ledger) fold(event queue.Event) {
	l.Seq = event.Seq
	admitted := l.Outstanding[event.Index]
	switch {
	case admitted != nil && event.Phase == queue.Started:
		admitted.Worker = event.Worker
		return
	case admitted != nil && event.Phase == queue.Released:
		admitted.Worker = ""
		return
	case admitted != nil:
		delete(l.Outstanding, event.Index)
	case event.Phase == queue.Ended && event.Index >= l.Next && l.Rest == "":
		l.Early[event.Index] = true
	default:
		return // already counted with the rest
	}
	l.Counts[event.Status]++
	l.Spent = l.Spent.Plus(event.Spend)
}

// admit takes the next jobs that fit the window, max_running and the budget. A
// job is admitted only with its whole cap set aside, so the budget never changes
// what becomes of it.
func (l ledger) admit(read func(offset int64) (queue.Line, error)) ([]queue.Offer, error) {
	waiting, committed := 0, l.Spent
	for _, admitted := range l.Outstanding {
		committed = committed.Plus(admitted.Reserved)
		if admitted.Worker == "" {
			waiting++
		}
	}
	if waiting > window/2 { // refill in bulk: each round costs a checkpoint
		return nil, nil
	}
	var offers []queue.Offer
	settings := l.batch.Settings
	for l.Rest == "" && l.Next < l.batch.Total && waiting+len(offers) < window &&
		(settings.MaxRunning == 0 || len(l.Outstanding) < settings.MaxRunning) {
		line, err := read(l.Offset)
		if err != nil {
			return nil, err
		}
		offer, limit, err := l.offer(l.Next, line)
		if err != nil {
			return nil, err
		}
		switch {
		case l.Early[l.Next]:
			delete(l.Early, l.Next)
		case settings.Budget.Covers(committed.Plus(limit)):
			committed, offers = committed.Plus(limit), append(offers, offer)
			l.Outstanding[l.Next] = &queue.Admitted{Offset: l.Offset, Reserved: limit}
		default:
			if len(l.Outstanding) == 0 { // nothing is left to settle below its cap
				l.closeRest(jobs.Skipped)
			}
			return offers, nil
		}
		l.Next, l.Offset = l.Next+1, line.End()
	}
	return offers, nil
}

// offer returns a job's offer and the most that it may spend.
func (l ledger) offer(index int, line queue.Line) (queue.Offer, jobs.Spend, error) {
	job, err := parseJob(line)
	if err != nil {
		return queue.Offer{}, jobs.Spend{}, err
	}
	return queue.NewOffer(queue.Ref{Batch: l.batch.ID, Index: index}, classOf(l.batch.ID, job), line), job.Cap(), nil
}

// closeRest gives a status to all jobs that have not been admitted.
func (l ledger) closeRest(status jobs.Status) {
	if n := l.batch.Total - l.Next - len(l.Early); l.Rest == "" && n > 0 {
		l.Rest = status
		l.Counts[status] += n
	}
}

func (l ledger) done() (n int) {
	for _, count := range l.Counts {
		n += count
	}
	return n
}

// view returns the batch's status. Jobs of a worker that is not alive are waiting.
func (l ledger) view(alive func(worker string) bool) *jobs.Batch {
	v := &jobs.Batch{
		ID: l.batch.ID, Settings: l.batch.Settings, Total: l.batch.Total, Counts: l.Counts, Spend: l.Spent,
		Path: l.batch.Path, CreatedAt: l.batch.CreatedAt, FinishedAt: l.FinishedAt,
	}
	for _, admitted := range l.Outstanding {
		if admitted.Worker != "" && alive(admitted.Worker) {
			v.Running++
		}
	}
	v.Queued = v.Total - l.done() - v.Running
	switch {
	case v.Finished() && l.batch.Cancelled && l.Counts[jobs.Cancelled] > 0:
		v.State = jobs.BatchCancelled
	case v.Finished():
		v.State = jobs.BatchFinished
	case v.Running > 0:
		v.State = jobs.BatchRunning
	default:
		v.State = jobs.BatchQueued
	}
	return v
}

func classOf(batch string, job *jobs.Job) queue.Class {
	return queue.Class{Tier: job.Capability.Tier, Batch: batch}
}

func parseJob(line queue.Line) (*jobs.Job, error) {
	job := &jobs.Job{}
	if err := json.Unmarshal(line.JSON, job); err != nil || job.Capability == nil {
		return nil, fmt.Errorf("the stored job at offset %d is damaged: %w", line.Offset, err)
	}
	return job, nil
}
