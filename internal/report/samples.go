package report

import (
	"fmt"
	"math"
	"slices"

	"sbx/internal/display"
	"sbx/internal/input"
)

// chooseK returns the k to report, and refuses one that some task can never have.
// Only the tasks that all the reports have count.
func chooseK(ks []int, reports ...*Report) ([]int, error) {
	if len(ks) == 0 {
		return defaultK(reports), nil
	}
	for _, r := range reports {
		if err := r.checkK(slices.Max(ks), reports); err != nil {
			return nil, err
		}
	}
	return ks, nil
}

func defaultK(reports []*Report) []int {
	samples := math.MaxInt
	for _, r := range reports {
		t, _ := r.thinnest(reports...)
		if t == nil || r.Pending > 0 {
			return []int{1}
		}
		samples = min(samples, int(t.results))
	}
	return append(slices.DeleteFunc([]int{1, 10, 100}, func(k int) bool { return k >= samples }), samples)
}

// checkK gives each task the benefit of the doubt: any pending job may be one of its samples.
func (r *Report) checkK(k int, compared []*Report) error {
	t, group := r.thinnest(compared...)
	most, what := r.Pending, "batch "+r.Batch
	if t != nil {
		most, what = most+int(t.results), fmt.Sprintf("task %s of %s", input.Quote(t.name), what)
	}
	if k <= most {
		return nil
	}
	has := display.Plural(most, "sample")
	if r.Pending > 0 {
		has = "at most " + has
	}
	if group != nil && group.Value != nil {
		has += fmt.Sprintf(" where %s is %s", r.By, input.Quote(*group.Value))
	} else if group != nil {
		has += " without the label " + r.By
	}
	return refuse(fmt.Sprintf("give a k of at most %d, or run the batch with `samples: %d`", most, k),
		"pass@%d needs %d samples of each task, but %s has %s", k, k, what, has)
}

// thinnest returns the task with the fewest results among those that the compared reports have
// too, or nil, and the group in which it has so few, unless it has no more in the whole batch.
func (r *Report) thinnest(compared ...*Report) (found *task, in *Group) {
	look := func(s *Summary, group *Group) {
		for _, t := range s.tally.tasks {
			lacksIt := func(other *Report) bool { return other.tally.index[t.name] == nil }
			if (found == nil || t.results < found.results) && !slices.ContainsFunc(compared, lacksIt) {
				found, in = t, group
			}
		}
	}
	look(&r.Summary, nil)
	for _, g := range r.Groups {
		look(&g.Summary, g)
	}
	return found, in
}
