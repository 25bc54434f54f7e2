package worker

import (
	"math"
	"slices"
	"testing"
	"time"
)

// A bench is a worker with four slots, on a clock of its own.
type bench struct {
	now     time.Time
	streams []*stream
	running []benchJob
}

// A stream is a lane whose jobs all take the same time, and never run out.
type stream struct {
	*lane
	each time.Duration
	idle bool
	had  time.Duration
}

type benchJob struct {
	*stream
	end time.Time
}

func (b *bench) add(priority int, each time.Duration, batch *share) *stream {
	if batch == nil {
		var lanes []*lane
		for _, s := range b.streams {
			lanes = append(lanes, s.lane)
		}
		batch = newShare(priority, lanes, b.now)
	}
	s := &stream{lane: &lane{priority: priority, part: 0.25, batch: batch}, each: each}
	b.streams = append(b.streams, s)
	return s
}

// run returns the part of the worker that each stream had in the next ten minutes.
func (b *bench) run(streams ...*stream) (parts []float64) {
	const span, step = 10 * time.Minute, 100 * time.Millisecond
	for _, s := range b.streams {
		s.had = 0
	}
	for range span / step {
		b.running = slices.DeleteFunc(b.running, func(j benchJob) bool {
			over := !b.now.Before(j.end)
			if over {
				j.lane.end(b.now)
			}
			return over
		})
		for len(b.running) < 4 {
			b.startOne()
		}
		for _, j := range b.running {
			j.had += step
		}
		b.now = b.now.Add(step)
	}
	for _, s := range streams {
		parts = append(parts, float64(s.had)/float64(4*span))
	}
	return parts
}

func (b *bench) startOne() {
	slices.SortStableFunc(b.streams, func(x, y *stream) int { return x.byTurn(y.lane, b.now) })
	var passed []*lane
	for _, s := range b.streams {
		if !s.idle {
			s.start(passed, b.now)
			b.running = append(b.running, benchJob{s, b.now.Add(s.each)})
			return
		}
		passed = append(passed, s.lane)
	}
}

func wantParts(t *testing.T, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.03 }) {
		t.Errorf("the parts of the worker are %.2f, want %.2f", got, want)
	}
}

func TestBatchesShareTimeHoweverLongTheirJobs(t *testing.T) {
	b := &bench{}
	wantParts(t, b.run(b.add(0, 100*time.Millisecond, nil), b.add(0, 10*time.Second, nil)), 0.5, 0.5)
}

func TestABatchGainsNothingByHavingMoreClasses(t *testing.T) {
	b := &bench{}
	one, first := b.add(0, time.Second, nil), b.add(0, time.Second, nil)
	wantParts(t, b.run(one, first, b.add(0, 3*time.Second, first.batch)), 0.5, 0.25, 0.25)
}

func TestALateBatchNeitherWaitsForThePastNorIsOwedIt(t *testing.T) {
	b := &bench{}
	early := b.add(0, time.Second, nil)
	b.run()
	wantParts(t, b.run(early, b.add(0, time.Second, nil)), 0.5, 0.5)
}

func TestAnIdleBatchSavesUpNoTurns(t *testing.T) {
	b := &bench{}
	busy, idle := b.add(0, time.Second, nil), b.add(0, time.Second, nil)
	idle.idle = true
	wantParts(t, b.run(busy, idle), 1, 0)
	idle.idle = false
	wantParts(t, b.run(busy, idle), 0.5, 0.5)
}

func TestAHigherPriorityTakesAllThatItCanUse(t *testing.T) {
	b := &bench{}
	low, high := b.add(0, time.Second, nil), b.add(1, time.Second, nil)
	wantParts(t, b.run(low, high), 0, 1)
	high.idle = true
	wantParts(t, b.run(low, high), 1, 0)
}
