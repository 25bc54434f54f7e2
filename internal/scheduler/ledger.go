package scheduler

import (
	"sbx/internal/jobspec"
	"sbx/internal/queue"
	"sbx/jobs"
)

// mostOutstanding bounds a batch's admitted jobs, which its ledger lists.
const mostOutstanding = 4096

// A ledger is a queue.Ledger with its batch. Its methods change nothing in the store.
type ledger struct {
	batch *queue.Batch
	*queue.Ledger
}

// manifest is what a ledger reads of a queue.Manifest.
type manifest interface {
	Class(index int) (int, error)
	Planned(index int) (bool, error)
	Line(index int) ([]byte, error)
}

// unadmitted reports whether a job is past its cursor and not among the early ones.
func (l ledger) unadmitted(index, class int) bool {
	return class >= 0 && class < len(l.Cursors) && index >= l.Cursors[class].Next && index < l.batch.Total && !l.Early[index]
}

// closed reports whether a job has the status of the rest, unless an earlier round gave it a verdict.
func (l ledger) closed(index, class int) bool { return l.Rest != "" && l.unadmitted(index, class) }

// whyClosed returns the message of such a job.
func (l ledger) whyClosed() string {
	if l.Rest == jobs.Skipped {
		return "the batch's budget ran out: what is left would not cover this job's cap"
	}
	return queue.CancelledMessage
}

// fold takes in one record, and reports whether that gave a job its result.
func (l ledger) fold(event queue.Event) (ended bool) {
	l.Seq = event.Seq
	admitted := l.Outstanding[event.Index]
	switch {
	case event.Round != l.Round:
		return false
	case admitted != nil && event.Phase != queue.Ended:
		if admitted.Worker, admitted.Spent = "", event.Spend; event.Phase == queue.Started {
			admitted.Worker = event.Worker
		}
		return false
	case admitted != nil:
		delete(l.Outstanding, event.Index)
	case event.Phase == queue.Ended && l.Rest == "" && l.unadmitted(event.Index, event.Class):
		l.Early[event.Index] = true
		l.Cursors[event.Class].Left--
	default:
		return false // already counted with the rest
	}
	l.Counts[event.Status]++
	l.Spent = l.Spent.Plus(event.Spend)
	return true
}

// admit takes the next jobs that fit max_running, the budget, and the window of
// their class: how many may wait on its queue. The queues stay shallow, so a
// budget or a cancellation is only a matter of admitting no more. A job is
// admitted only with its whole cap set aside, so the budget never changes what
// becomes of it.
func (l ledger) admit(m manifest, windows []int) (offers []queue.Offer, _ error) {
	room, committed := append([]int(nil), windows...), l.Spent
	for _, admitted := range l.Outstanding {
		if committed = committed.Plus(admitted.Reserved.Max(admitted.Spent)); admitted.Worker == "" {
			room[admitted.Class]--
		}
	}
	for class := range room {
		if room[class] < windows[class]/2 { // refill in bulk: each time costs a write
			room[class] = 0
		}
	}
	settings := l.batch.Settings
	for l.Rest == "" && len(l.Outstanding) < mostOutstanding && (settings.MaxRunning == 0 || len(l.Outstanding) < settings.MaxRunning) {
		class, err := l.nextClass(m, room)
		if class < 0 {
			return offers, err
		}
		cursor := &l.Cursors[class]
		line, job, err := readJob(m, cursor.Next)
		if err != nil {
			return nil, err
		}
		if committed = committed.Plus(jobspec.Cap(job)); !settings.Budget.Covers(committed) {
			if len(l.Outstanding) == 0 { // nothing is left to settle below its cap
				l.closeRest(jobs.Skipped)
			}
			break
		}
		offers = append(offers, queue.NewOffer(cursor.Next, class, line))
		l.Outstanding[cursor.Next] = &queue.Admitted{Class: class, Reserved: jobspec.Cap(job)}
		cursor.Next, cursor.Left, room[class] = cursor.Next+1, cursor.Left-1, room[class]-1
	}
	return offers, nil
}

// nextClass returns, of the classes with room, the one whose next job comes
// first in the batch, or -1. Its cursor is then on that job.
func (l ledger) nextClass(m manifest, room []int) (int, error) {
	first := -1
	for class := range l.Cursors {
		if room[class] <= 0 || l.Cursors[class].Left <= 0 {
			continue
		}
		if err := l.seek(m, class); err != nil {
			return -1, err
		}
		if first < 0 || l.Cursors[class].Next < l.Cursors[first].Next {
			first = class
		}
	}
	return first, nil
}

// seek moves a cursor that has jobs left to the next of them.
func (l ledger) seek(m manifest, class int) error {
	for cursor := &l.Cursors[class]; ; cursor.Next++ {
		if its, err := m.Class(cursor.Next); err != nil {
			return err
		} else if its != class {
			continue
		}
		if planned, err := m.Planned(cursor.Next); err != nil || planned && !l.Early[cursor.Next] {
			return err
		}
		delete(l.Early, cursor.Next)
	}
}

// closeRest gives a status to all jobs that have not been admitted.
func (l ledger) closeRest(status jobs.Status) {
	if n := l.batch.Total - l.done() - len(l.Outstanding); l.Rest == "" && n > 0 {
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

func (l ledger) finished() bool { return !l.FinishedAt.IsZero() }
