package report

import (
	"cmp"
	"math"
	"slices"

	"sbx/jobs"
)

// Comparison is what changed from batch A to batch B.
type Comparison struct {
	// A and B are the reports on each whole batch.
	A       *Report `json:"a"`
	B       *Report `json:"b"`
	Partial bool    `json:"partial"`
	Paired
	By     string         `json:"by,omitempty"`
	Groups []*PairedGroup `json:"groups,omitempty"`
	// Changes are the shared tasks whose mean score moved, the largest move first.
	Changes []Change `json:"changes"`
}

// PairedGroup compares the jobs that have one value of a label.
type PairedGroup struct {
	Value *string `json:"value"` // nil for those that lack the label
	Paired
}

// Paired holds the figures for the shared tasks: those that have a score in both batches.
type Paired struct {
	Shared    int `json:"shared_tasks"` // the sum of the next three
	Better    int `json:"better"`
	Worse     int `json:"worse"`
	Unchanged int `json:"unchanged"`
	OnlyA     int `json:"only_in_a"`
	OnlyB     int `json:"only_in_b"`
	// Unscored tasks have results in both batches, but in one or both no score.
	Unscored int `json:"unscored_tasks"`

	Mean    Difference         `json:"mean_score"`
	PassAtK map[int]Difference `json:"pass_at_k"`
	SpentA  Spent              `json:"spent_a"`
	SpentB  Spent              `json:"spent_b"`
}

// Difference is one figure in both batches, on the same tasks, and B's less A's.
type Difference struct {
	A      *float64 `json:"a"`
	B      *float64 `json:"b"`
	Change Estimate `json:"change"`
}

// Spent is what one batch used on the shared tasks.
type Spent struct {
	Results int `json:"results"`
	Passed  int `json:"passed"`
	jobs.Spend
	CostPerPass *float64 `json:"cost_per_pass_usd"`
}

// Change is a task's mean score in both batches.
type Change struct {
	Task   string  `json:"task"`
	A      float64 `json:"a"`
	B      float64 `json:"b"`
	Change float64 `json:"change"`
}

// compare reads two batches and pairs their tasks by name.
func compare(a, b Source, o Options) (c *Comparison, err error) {
	c = &Comparison{By: o.By, Changes: []Change{}}
	if c.A, err = collect(a, o); err != nil {
		return nil, err
	}
	if c.B, err = collect(b, o); err != nil {
		return nil, err
	}
	ks, err := chooseK(o.K, c.A, c.B)
	if err != nil {
		return nil, err
	}
	c.A.conclude(ks)
	c.B.conclude(ks)
	c.Partial = c.A.Partial || c.B.Partial
	c.Paired = c.paired(c.A.tally, c.B.tally)
	if c.Shared == 0 {
		hint := "tasks are paired by name; give the jobs of both the same `task`"
		if c.Unscored > 0 || c.A.Pending+c.B.Pending > 0 {
			hint = "some of their jobs have no score; see sbx status and sbx retry"
		}
		return nil, refuse(hint, "batches %s and %s share no task that both have scored", c.A.Batch, c.B.Batch)
	}
	for _, p := range pairs(c.A.tally, c.B.tally) {
		if kind := p.kind(); kind == better || kind == worse {
			c.Changes = append(c.Changes, Change{p.a.name, p.a.score.value(), p.b.score.value(), change(p.a.score.value(), p.b.score.value())})
		}
	}
	slices.SortStableFunc(c.Changes, func(x, y Change) int { return cmp.Compare(math.Abs(y.Change), math.Abs(x.Change)) })
	c.pairGroups()
	return c, nil
}

// pairGroups merges the two sorted lists of groups.
func (c *Comparison) pairGroups() {
	for a, b := c.A.Groups, c.B.Groups; len(a)+len(b) > 0; {
		order := len(b) - len(a)
		if len(a) > 0 && len(b) > 0 {
			order = compareValues(a[0].Value, b[0].Value)
		}
		var value *string
		inA, inB := &tally{}, &tally{}
		if order <= 0 {
			value, inA, a = a[0].Value, a[0].tally, a[1:]
		}
		if order >= 0 {
			value, inB, b = b[0].Value, b[0].tally, b[1:]
		}
		c.Groups = append(c.Groups, &PairedGroup{value, c.paired(inA, inB)})
	}
}

// A pair is one task in both batches. It is nil in one that lacks it.
type pair struct{ a, b *task }

// The kinds of pair, as the CSV names them.
const (
	better    = "better"
	worse     = "worse"
	unchanged = "unchanged"
	onlyInA   = "only_in_a"
	onlyInB   = "only_in_b"
	unscored  = "unscored"
)

func pairs(a, b *tally) (list []pair) {
	for _, t := range a.tasks {
		list = append(list, pair{t, b.index[t.name]})
	}
	for _, t := range b.tasks {
		if a.index[t.name] == nil {
			list = append(list, pair{nil, t})
		}
	}
	return list
}

func (p pair) shared() bool { return p.a != nil && p.b != nil && p.a.score.n > 0 && p.b.score.n > 0 }

func (p pair) kind() string {
	switch {
	case p.b == nil:
		return onlyInA
	case p.a == nil:
		return onlyInB
	case !p.shared():
		return unscored
	case same(p.a.score.value(), p.b.score.value()):
		return unchanged
	case p.a.score.value() < p.b.score.value():
		return better
	}
	return worse
}

func change(a, b float64) float64 {
	if same(a, b) {
		return 0
	}
	return b - a
}

// wide reports whether a score of either batch lies outside 0 to 1.
func (c *Comparison) wide() bool { return c.A.tally.wide || c.B.tally.wide }

// paired works out the figures for the two whole batches, or for a group of each.
func (c *Comparison) paired(a, b *tally) Paired {
	all, kinds := pairs(a, b), map[string]int{}
	for _, p := range all {
		kinds[p.kind()]++
	}
	shared := slices.DeleteFunc(all, func(p pair) bool { return !p.shared() })
	result := Paired{
		Shared: len(shared), Better: kinds[better], Worse: kinds[worse], Unchanged: kinds[unchanged],
		OnlyA: kinds[onlyInA], OnlyB: kinds[onlyInB], Unscored: kinds[unscored],
		Mean:    difference(shared, meanScore, methodFor(c.wide(), bonettPrice)),
		PassAtK: map[int]Difference{},
	}
	for _, k := range c.A.ks {
		result.PassAtK[k] = difference(shared, passing(k), bonettPrice)
	}
	for _, p := range shared {
		result.SpentA.add(p.a)
		result.SpentB.add(p.b)
	}
	for _, s := range []*Spent{&result.SpentA, &result.SpentB} {
		s.CostPerPass = costPerPass(s.CostUSD, s.Passed)
	}
	return result
}

func (s *Spent) add(t *task) {
	s.Results, s.Passed, s.Spend = s.Results+int(t.results), s.Passed+int(t.passed), s.Plus(t.spend)
}

func difference(shared []pair, of measure, method string) (d Difference) {
	var inA, inB mean
	changes := make([]float64, 0, len(shared))
	for _, p := range shared {
		a, okA := of(p.a)
		if b, okB := of(p.b); okA && okB {
			inA.add(a)
			inB.add(b)
			changes = append(changes, change(a, b))
		}
	}
	if d.Change = estimate(changes, len(shared), method); len(changes) > 0 {
		d.A, d.B = new(inA.value()), new(inB.value())
	}
	return d
}
