package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/fit"
	"sbx/internal/queue"
	"sbx/jobs"
)

// Bounds on how many jobs of a class may wait on its queue.
const (
	leastWindow   = 64
	largestWindow = 1024
)

// serving returns the workers that would take a batch's jobs, if they fit.
func serving(batch *queue.Batch, workers []jobs.Worker) []jobs.Worker {
	return slices.DeleteFunc(slices.Clone(workers), func(w jobs.Worker) bool {
		return w.State != jobs.WorkerReady || !batch.RunsOn(&w)
	})
}

func namesOf(workers []jobs.Worker) map[string]bool {
	names := map[string]bool{}
	for _, w := range workers {
		names[w.Name] = true
	}
	return names
}

// windows returns, by class, how many jobs may wait on a queue: enough to keep
// every worker that fits them busy.
func windows(batch *queue.Batch, workers []jobs.Worker) []int {
	workers = serving(batch, workers)
	// Under a cap or a budget, jobs that cannot start would take the place of those that can.
	competing := len(batch.Classes) > 1 && !batch.Local && (batch.Settings.MaxRunning > 0 || batch.Settings.Budget != jobs.Budget{})
	sizes := make([]int, len(batch.Classes))
	for class, needs := range batch.Classes {
		slots := 0
		for _, w := range workers {
			if fit.Meets(w.Offer, needs) {
				slots += w.Slots
			}
		}
		if slots > 0 || !competing {
			sizes[class] = min(max(2*slots, leastWindow), largestWindow, mostOutstanding/2/len(sizes))
		}
	}
	return sizes
}

// view returns the batch's status. Jobs of a worker that is not alive are queued.
func (l ledger) view(workers []jobs.Worker, fault error) *jobs.Batch {
	b := l.batch
	v := &jobs.Batch{
		ID: b.ID, Settings: b.Settings, Total: b.Total, Counts: l.Counts, Spend: l.Spent, Needs: b.Classes, Retries: l.Round,
		Local: b.Local, Submitter: b.Submitter, Path: b.Path, CreatedAt: b.CreatedAt, FinishedAt: l.FinishedAt,
	}
	alive, offered := namesOf(workers), make([]int, len(b.Classes))
	for _, admitted := range l.Outstanding {
		if v.Spend = v.Plus(admitted.Spent); alive[admitted.Worker] {
			v.Running++
		} else {
			offered[admitted.Class]++
		}
	}
	v.Queued = v.Total - l.done() - v.Running
	if fault != nil && !v.Finished() {
		v.Waiting = []jobs.Wait{{Jobs: v.Queued, Reason: fault.Error(), Hint: "the scheduler keeps trying; its log may say more"}}
	} else {
		v.Waiting = l.waiting(offered, workers)
	}
	switch {
	case v.Finished() && l.Cancelled && l.Counts[jobs.Cancelled] > 0:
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

// waiting explains the queued jobs. offered counts, by class, those that are admitted.
func (l ledger) waiting(offered []int, workers []jobs.Worker) (waits []jobs.Wait) {
	ready := serving(l.batch, workers)
	for class, needs := range l.batch.Classes {
		n := offered[class]
		if l.Rest == "" {
			n += l.Cursors[class].Left
		}
		if n <= 0 {
			continue
		}
		wait := l.heldBack(offered[class] > 0)
		if !slices.ContainsFunc(ready, func(w jobs.Worker) bool { return fit.Meets(w.Offer, needs) }) {
			wait = l.noWorker(needs, ready)
		}
		if i := slices.IndexFunc(waits, func(w jobs.Wait) bool { return w.Reason == wait.Reason }); i >= 0 {
			waits[i].Jobs += n
		} else {
			wait.Jobs = n
			waits = append(waits, wait)
		}
	}
	return waits
}

// heldBack explains the wait of jobs that some worker fits.
func (l ledger) heldBack(onOffer bool) jobs.Wait {
	switch settings := l.batch.Settings; {
	case onOffer, len(l.Outstanding) == 0:
	case settings.MaxRunning > 0 && len(l.Outstanding) >= settings.MaxRunning:
		return jobs.Wait{Reason: fmt.Sprint("max_running is ", settings.MaxRunning)}
	case settings.Budget != jobs.Budget{}:
		return jobs.Wait{Reason: "the rest of the budget is set aside for the jobs that are running"}
	}
	return jobs.Wait{Reason: "the workers that fit them are busy"}
}

// noWorker explains the wait of jobs that none of the workers fits.
func (l ledger) noWorker(needs jobs.Needs, workers []jobs.Worker) jobs.Wait {
	if len(workers) == 0 && l.batch.Local {
		return jobs.Wait{NoWorker: true, Reason: "the command that ran them has ended", Hint: "the same command resumes the batch"}
	}
	return noWorker(needs, workers)
}

func noWorker(needs jobs.Needs, workers []jobs.Worker) jobs.Wait {
	wait := jobs.Wait{NoWorker: true}
	if len(workers) == 0 {
		wait.Reason = "no worker is taking jobs; they need " + listLacks(fit.Lacks(jobs.Offer{MemoryMB: needs.MemoryMB}, needs))
		wait.Hint = "start one with sbx worker; sbx workers lists those there are"
		return wait
	}
	// What nobody has or, failing that, all that somebody lacks.
	var order []fit.Lack
	count := map[fit.Lack]int{}
	for _, w := range workers {
		for _, lack := range fit.Lacks(w.Offer, needs) {
			if count[lack]++; count[lack] == 1 {
				order = append(order, lack)
			}
		}
	}
	if absent := slices.DeleteFunc(slices.Clone(order), func(lack fit.Lack) bool { return count[lack] < len(workers) }); len(absent) > 0 {
		wait.Reason, wait.Hint = "no worker offers "+listLacks(absent), absent[0].Hint
	} else {
		wait.Reason, wait.Hint = "no one worker offers "+listLacks(order), "sbx workers lists what each offers"
	}
	return wait
}

func listLacks(lacks []fit.Lack) string {
	parts := make([]string, len(lacks))
	for i, lack := range lacks {
		parts[i] = lack.What
	}
	return strings.Join(parts, " and ")
}
