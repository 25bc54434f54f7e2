package report

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/input"
	"sbx/jobs"
)

const (
	mostGroups  = 10_000
	mostLabels  = 50
	mostCharges = 50
)

// single reads a batch's results and reports on them.
func single(source Source, o Options) (*Report, error) {
	r, err := collect(source, o)
	if err != nil {
		return nil, err
	}
	ks, err := chooseK(o.K, r)
	if err != nil {
		return nil, err
	}
	r.conclude(ks)
	return r, nil
}

// A collector adds results to a report.
type collector struct {
	*Report
	groups     map[string]*Group
	unlabelled *Group
	labels     map[string]bool
	examples   map[jobs.Status][]Example
}

// collect returns a report that has its counts, and lacks its estimates.
func collect(source Source, o Options) (*Report, error) {
	b := source.Batch
	r := &Report{
		Batch: b.ID, Name: b.Name, State: b.State, CreatedAt: b.CreatedAt, FinishedAt: b.FinishedAt,
		Summary: newSummary(), Charges: jobs.Bill{}, Labels: []string{}, By: o.By, Examples: []Example{},
		source: source,
	}
	c := collector{Report: r, groups: map[string]*Group{}, unlabelled: &Group{Summary: newSummary()}, labels: map[string]bool{}, examples: map[jobs.Status][]Example{}}
	if err := source.Results(c.visit); err != nil {
		return nil, err
	}
	r.Pending = max(b.Total-r.Results, 0)
	r.Partial = r.Pending+r.Unscored > 0
	r.OtherSpend = b.Less(r.Spend)
	r.Spend = r.Plus(r.OtherSpend)
	r.Labels = slices.AppendSeq(r.Labels, maps.Keys(c.labels))
	slices.Sort(r.Labels)
	slices.SortStableFunc(r.Charges, func(a, b jobs.Charge) int { return cmp.Compare(b.CostUSD, a.CostUSD) })
	for _, status := range jobs.Statuses() {
		r.Examples = append(r.Examples, c.examples[status]...)
	}
	if o.By != "" && len(c.groups) == 0 {
		return nil, r.noSuchLabel()
	}
	r.Groups = slices.Collect(maps.Values(c.groups))
	if c.unlabelled.Results > 0 {
		r.Groups = append(r.Groups, c.unlabelled)
	}
	slices.SortFunc(r.Groups, func(a, b *Group) int { return compareValues(a.Value, b.Value) })
	return r, nil
}

func (c *collector) visit(result *jobs.Result) error {
	c.add(result)
	c.digests = append(c.digests, digest(result))
	for _, charge := range result.Charges {
		c.charge(charge)
	}
	for name := range result.Labels {
		if !c.labels[name] && len(c.labels) < mostLabels {
			c.labels[name] = true
		}
	}
	if list := c.examples[result.Status]; !result.Passed() && len(list) < examplesEach {
		c.examples[result.Status] = append(list, exampleOf(result))
	}
	if c.By == "" {
		return nil
	}
	value, labelled := result.Labels[c.By]
	group := c.groups[value]
	switch {
	case !labelled:
		group = c.unlabelled
	case group == nil && len(c.groups) == mostGroups:
		return refuse("group by a label with fewer, or leave --by out of --format csv for a row for each task", "the label %s has more than %d values", input.Quote(c.By), mostGroups)
	case group == nil:
		group = &Group{Value: new(value), Summary: newSummary()}
		c.groups[value] = group
	}
	group.add(result)
	return nil
}

// charge adds to the bill, which jobs that report made-up models must not make long.
func (c *collector) charge(charge jobs.Charge) {
	if len(c.Charges) >= mostCharges && !slices.ContainsFunc(c.Charges, charge.Same) {
		charge.Provider, charge.Model = "", jobs.OtherModels
	}
	if i := slices.IndexFunc(c.Charges, charge.Same); i >= 0 {
		c.Charges[i] = c.Charges[i].Plus(charge)
	} else {
		c.Charges = append(c.Charges, charge)
	}
}

func (r *Report) noSuchLabel() error {
	hint := "its jobs have no labels; give them some under `labels` in the batch file"
	if len(r.Labels) > 0 {
		hint = "its labels are " + strings.Join(r.Labels, ", ")
	} else if r.Results == 0 {
		hint = "wait for its first results"
	}
	if r.Pending > 0 {
		return refuse(hint, "no job of batch %s that has a result has the label %s", r.Batch, input.Quote(r.By))
	}
	return refuse(hint, "no job of batch %s has the label %s", r.Batch, input.Quote(r.By))
}

// compareValues orders a label's values: numbers by size, then text, then none.
func compareValues(a, b *string) int {
	key := func(value *string) (int, float64, string) {
		if value == nil {
			return 2, 0, ""
		} else if number, err := strconv.ParseFloat(*value, 64); err == nil && !math.IsNaN(number) {
			return 0, number, *value
		}
		return 1, 0, *value
	}
	kindA, numberA, textA := key(a)
	kindB, numberB, textB := key(b)
	return cmp.Or(kindA-kindB, cmp.Compare(numberA, numberB), strings.Compare(textA, textB))
}

func (r *Report) conclude(ks []int) {
	r.ks = ks
	r.finish(ks, r.tally)
	for _, g := range r.Groups {
		g.finish(ks, r.tally)
	}
}

func digest(r *jobs.Result) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(r.JobID + " " + string(r.Status)))
	return h.Sum64()
}

// replay reads the results again, and visits just those that the report has
// counted: a batch that is running has more by now.
func (r *Report) replay(visit func(*jobs.Result) error) error {
	left := r.digests
	err := r.source.Results(func(result *jobs.Result) error {
		if len(left) == 0 || digest(result) != left[0] {
			return nil
		}
		left = left[1:]
		return visit(result)
	})
	if err == nil && len(left) > 0 {
		return input.WithHint(fmt.Errorf("batch %s was retried while its results were read", r.Batch), "ask for the report again")
	}
	return err
}
