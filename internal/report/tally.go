package report

import (
	"maps"
	"slices"
	"strings"

	"sbx/jobs"
)

const mostScoreNames = 50

// A tally is what a Summary keeps of each task and job.
type tally struct {
	tasks []*task // in input order
	index map[string]*task
	times []float64
	named map[string]*namedTally
	// wide is set once a score lies outside 0 to 1.
	wide bool
}

type namedTally struct {
	byTask []mean // by task.number
	wide   bool
}

// A task sums up its samples, which are all the results that name it.
type task struct {
	name  string
	score mean // of the scored samples
	spend jobs.Spend
	ms    float64

	number, results, passed                   int32
	timedOut, killed, gradersStopped, lowered int32
}

// A measure gives a task's value, if it has enough scored samples for one.
type measure func(*task) (float64, bool)

func meanScore(t *task) (float64, bool) { return t.score.value(), t.score.n > 0 }

func passing(k int) measure {
	return func(t *task) (float64, bool) {
		if t.score.n < k {
			return 0, false
		}
		return passAtK(t.score.n, int(t.passed), k), true
	}
}

func newSummary() Summary {
	return Summary{
		Counts: map[jobs.Status]int{}, Limits: Limits{Killed: map[jobs.Limit]int{}},
		tally: &tally{index: map[string]*task{}, named: map[string]*namedTally{}},
	}
}

func (s *Summary) add(r *jobs.Result) {
	t := s.tally.index[r.Task]
	if t == nil {
		t = &task{name: strings.Clone(r.Task), number: int32(s.Tasks)}
		s.tally.index[t.name], s.tally.tasks = t, append(s.tally.tasks, t)
		s.Tasks++
	}
	s.Results++
	s.Counts[r.Status]++
	t.results++
	t.ms += r.DurationMS
	s.addSpend(t, r)
	s.addLimits(t, r)
	if r.Score == nil {
		s.Unscored++
		return
	}
	s.Scored++
	t.score.add(*r.Score)
	s.tally.wide = s.tally.wide || isWide(*r.Score)
	if r.Passed() {
		s.Passed++
		t.passed++
	}
	if r.Status != jobs.Denied {
		s.tally.times = append(s.tally.times, r.DurationMS)
	}
	if len(r.Scores) > 0 {
		s.addNamed(int(t.number), r.Scores)
	}
}

func isWide(score float64) bool { return score < 0 || score > 1 }

func (s *Summary) addSpend(t *task, r *jobs.Result) {
	s.Spend, t.spend = s.Plus(r.Spend()), t.spend.Plus(r.Spend())
	for _, c := range r.Charges {
		s.EstimatedCalls += c.Estimated
		if c.Grader {
			s.GraderSpend = s.GraderSpend.Plus(c.Spend)
		}
		if c.Source == jobs.Unsettled {
			s.UnsettledSpend = s.UnsettledSpend.Plus(c.Spend)
		}
	}
}

func (s *Summary) addLimits(t *task, r *jobs.Result) {
	l := &s.Limits
	switch r.Status {
	case jobs.Timeout:
		l.TimedOut++
		t.timedOut++
	case jobs.Killed:
		l.Killed[r.Limit]++
		t.killed++
	}
	if g := r.Grader; g != nil && g.Status == jobs.Timeout {
		l.GradersTimedOut++
		t.gradersStopped++
	} else if g != nil && wasKilled(g) {
		l.GradersKilled++
		t.gradersStopped++
	}
	if all := sumOf(r.Charges); all.Lowered > 0 {
		l.LoweredJobs++
		t.lowered++
		l.LoweredCalls += all.Lowered
		l.CutCalls += all.Cut
	}
}

// wasKilled reports whether a grader met a limit or died of a signal.
func wasKilled(g *jobs.Grading) bool {
	const firstSignal, lastSignal = 128 + 1, 128 + 64
	return g.Status == jobs.Killed || g.ExitCode != nil && *g.ExitCode >= firstSignal && *g.ExitCode <= lastSignal
}

func sumOf(bill jobs.Bill) (all jobs.Charge) {
	for _, c := range bill {
		all = all.Plus(c)
	}
	return all
}

func (s *Summary) addNamed(number int, scores map[string]float64) {
	for _, name := range slices.Sorted(maps.Keys(scores)) { // so that the same names are kept each time
		named := s.tally.named[name]
		if named == nil && len(s.tally.named) == mostScoreNames {
			s.MoreScores = true
			continue
		} else if named == nil {
			named = &namedTally{}
			s.tally.named[strings.Clone(name)] = named
		}
		if missing := number + 1 - len(named.byTask); missing > 0 {
			named.byTask = append(named.byTask, make([]mean, missing)...)
		}
		named.byTask[number].add(scores[name])
		named.wide = named.wide || isWide(scores[name])
	}
}

// finish works out the figures. The scores of the whole batch choose the methods,
// so that its groups share them.
func (s *Summary) finish(ks []int, whole *tally) {
	s.Mean = s.tally.estimate(meanScore, methodFor(whole.wide, wilson))
	s.PassAtK, s.Scores = map[int]Estimate{}, map[string]NamedScore{}
	for _, k := range ks {
		s.PassAtK[k] = s.tally.estimate(passing(k), wilson)
	}
	for name, named := range s.tally.named {
		var values []float64
		count := 0
		for _, m := range named.byTask {
			if count += m.n; m.n > 0 {
				values = append(values, m.value())
			}
		}
		wide := named.wide || whole.named[name] != nil && whole.named[name].wide
		s.Scores[name] = NamedScore{estimate(values, s.Tasks, methodFor(wide, wilson)), count}
	}
	s.CostPerPass = costPerPass(s.CostUSD, s.Passed)
	slices.Sort(s.tally.times)
	s.Duration = percentiles(s.tally.times)
}

// methodFor returns a method that needs scores from 0 to 1, unless they are wide.
func methodFor(wide bool, bounded string) string {
	if wide {
		return student
	}
	return bounded
}

func costPerPass(cost jobs.USD, passed int) *float64 {
	if passed == 0 {
		return nil
	}
	return new(cost.Float() / float64(passed))
}

func (t *tally) values(of measure) []float64 {
	values := make([]float64, 0, len(t.tasks))
	for _, task := range t.tasks {
		if value, ok := of(task); ok {
			values = append(values, value)
		}
	}
	return values
}

func (t *tally) estimate(of measure, method string) Estimate {
	return estimate(t.values(of), len(t.tasks), method)
}
