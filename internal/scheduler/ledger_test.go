package scheduler

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"sbx/capability"
	"sbx/internal/jobspec"
	"sbx/internal/queue"
	"sbx/jobs"
)

// listed is a manifest in memory, whose jobs differ only in their class.
type listed struct {
	line    []byte
	classes []int
	planned []bool
}

func (m listed) Class(index int) (int, error)    { return m.classes[index], nil }
func (m listed) Planned(index int) (bool, error) { return m.planned[index], nil }
func (m listed) Line(int) ([]byte, error)        { return m.line, nil }

// Whatever the order of starts, ends and cancellations, every job is counted
// once, and neither max_running nor the budget is ever exceeded.
func TestTheLedgerKeepsItsPromises(t *testing.T) {
	job := jobs.Job{Capability: capability.Default()}
	line, err := json.Marshal(job)
	if err != nil {
		t.Fatal(err)
	}

	sawSkipped := false
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		settings := jobs.Settings{MaxRunning: r.IntN(2) * (1 + r.IntN(9)), Budget: jobs.Budget{MaxCostUSD: jobs.USD(r.IntN(2)) * jobs.Dollars(0.1+3*r.Float64())}}
		m, ended, offered := listed{line: line}, map[int]bool{}, map[int]bool{}
		round := queue.Round{Number: r.IntN(2), Sizes: make([]int, 1+r.IntN(3)), Kept: map[jobs.Status]int{}}
		for index := range 1 + r.IntN(200) {
			m.classes, m.planned = append(m.classes, r.IntN(len(round.Sizes))), append(m.planned, round.Number == 0 || r.IntN(2) == 0)
			if m.planned[index] {
				round.Sizes[m.classes[index]]++
			} else {
				ended[index] = true
				round.Kept[jobs.Failed]++
			}
		}
		windows := slices.Repeat([]int{1 + r.IntN(64)}, len(round.Sizes))
		l := ledger{&queue.Batch{Total: len(m.classes), Settings: settings}, queue.NewLedger(round)}
		fail := func(format string, args ...any) { t.Fatalf("seed %d: %s", seed, fmt.Sprintf(format, args...)) }

		for l.done() < l.batch.Total {
			offers, err := l.admit(m, windows)
			if err != nil {
				fail("%v", err)
			}
			for _, offer := range offers {
				if i := offer.Index; offered[i] || ended[i] || offer.Class != m.classes[i] {
					fail("bad offer %+v", offer)
				}
				offered[offer.Index] = true
			}
			worstCase := l.Spent.Plus(jobs.Spend{CostUSD: jobspec.Cap(&job).CostUSD * jobs.USD(len(l.Outstanding))})
			if !settings.Budget.Covers(worstCase) || settings.MaxRunning > 0 && len(l.Outstanding) > settings.MaxRunning {
				fail("%d jobs are outstanding after %v, under %+v", len(l.Outstanding), l.Spent, settings)
			}
			if len(l.Outstanding) == 0 {
				if l.done() < l.batch.Total {
					fail("stuck at %d of %d", l.done(), l.batch.Total)
				}
				break
			}

			event := queue.Event{Index: slices.Sorted(maps.Keys(l.Outstanding))[r.IntN(len(l.Outstanding))]}
			switch other := r.IntN(l.batch.Total); r.IntN(8) {
			case 0, 1, 2:
				event.Record = queue.Record{Phase: queue.Started, Worker: "w"}
			case 3:
				event.Record = queue.Record{Phase: queue.Released}
			case 4:
				if ended[other] {
					continue
				}
				event = queue.Event{Index: other, Record: queue.Record{Phase: queue.Ended, Status: jobs.Cancelled}}
			default:
				event.Record = queue.Record{Phase: queue.Ended, Status: jobs.Completed, Spend: jobs.Spend{CostUSD: jobs.Dollars(0.1 * r.Float64())}}
			}
			event.Round, event.Class = round.Number, m.classes[event.Index]
			if l.fold(event); event.Phase == queue.Ended {
				ended[event.Index] = true
			}
		}
		if l.done() != l.batch.Total || len(ended)+l.Counts[jobs.Skipped] != l.batch.Total {
			fail("%d jobs, %d ended, counts %v", l.batch.Total, len(ended), l.Counts)
		}
		if l.Counts[jobs.Skipped] > 0 {
			if sawSkipped = true; settings.Budget.Covers(l.Spent.Plus(jobspec.Cap(&job))) {
				fail("skipped jobs after spending %v of %v", l.Spent, settings.Budget)
			}
		}
	}
	if !sawSkipped {
		t.Error("no budget ran out")
	}
}

func TestADamagedJobIsNamedWithWhatItLacks(t *testing.T) {
	_, _, err := readJob(listed{line: []byte("{}")}, 6)
	if got, want := fmt.Sprint(err), "the stored job 7 is damaged: it has no capability"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
