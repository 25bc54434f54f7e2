package worker

import (
	"cmp"
	"slices"
	"time"
)

// lookAhead is how long a job is expected to go on. It spreads slots that come
// free together over the batches, before any of them has been charged.
const lookAhead = time.Second

// A share is how much of a worker something has had, in seconds of all of it.
type share struct {
	used    float64
	holding float64 // the part of the worker that its running jobs have
	since   time.Time
}

func (s *share) standing(now time.Time) float64 {
	return s.used + s.holding*(now.Sub(s.since)+lookAhead).Seconds()
}

func (s *share) hold(part float64, now time.Time) {
	s.used += s.holding * now.Sub(s.since).Seconds()
	s.holding, s.since = max(s.holding+part, 0), now
}

// raise brings a share level with another that has had more.
func (s *share) raise(to *share, now time.Time) {
	s.used += max(to.standing(now)-s.standing(now), 0)
}

// A lane is the jobs of one batch that have the same needs.
type lane struct {
	priority int
	// part is how much of the worker a job takes: its share of the slots or of the
	// memory, whichever is larger.
	part float64
	// batch is shared with the batch's other lanes.
	batch *share
	own   share
}

// byTurn compares two lanes: a higher priority goes first, then the batch that
// has had least of this worker, then the same among its lanes. Time counts, and
// not jobs, so short jobs do not queue one by one behind long ones.
func (l *lane) byTurn(other *lane, now time.Time) int {
	order := cmp.Or(cmp.Compare(other.priority, l.priority), cmp.Compare(l.batch.standing(now), other.batch.standing(now)))
	if order == 0 && l.batch == other.batch {
		return cmp.Compare(l.own.standing(now), other.own.standing(now))
	}
	return order
}

// start charges the lane for a job. The lanes that were ahead of it and had no
// job to give lose their lead, so that none can save up turns.
func (l *lane) start(passed []*lane, now time.Time) {
	for _, other := range passed {
		if other.batch == l.batch {
			other.own.raise(&l.own, now)
		} else if other.priority == l.priority {
			other.batch.raise(l.batch, now)
		}
	}
	l.batch.hold(l.part, now)
	l.own.hold(l.part, now)
}

func (l *lane) end(now time.Time) {
	l.batch.hold(-l.part, now)
	l.own.hold(-l.part, now)
}

// newShare returns one for a batch that joins. It is level with the batch of
// its priority that has had least, so it neither waits for nor owes the past.
func newShare(priority int, lanes []*lane, now time.Time) *share {
	var standings []float64
	for _, l := range lanes {
		if l.priority == priority {
			standings = append(standings, l.batch.standing(now)-l.batch.holding*lookAhead.Seconds())
		}
	}
	if len(standings) == 0 {
		return &share{since: now}
	}
	return &share{used: slices.Min(standings), since: now}
}
