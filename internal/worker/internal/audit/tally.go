package audit

import (
	"slices"

	"sbx/jobs"
)

const (
	// mostKept is how many distinct decisions of each answer are kept. Later ones are only counted.
	mostKept = 32

	others, tooMany = "others", "too many to list"
)

// A tally folds equal decisions into a count.
type tally struct{ allowed, refused []jobs.Decision }

// add returns the entry that it made, if the decision is the first of its kind.
func (t *tally) add(allowed bool, d jobs.Decision) (first *jobs.Decision) {
	list := &t.refused
	if allowed {
		list = &t.allowed
	}
	find := func() int {
		return slices.IndexFunc(*list, func(o jobs.Decision) bool { return o.Kind == d.Kind && o.Target == d.Target && o.Reason == d.Reason })
	}
	i := find()
	if i < 0 && len(*list) >= mostKept {
		d = jobs.Decision{Kind: d.Kind, Target: others, Reason: tooMany}
		i = find()
	}
	if i < 0 {
		i, *list, first = len(*list), append(*list, d), &d
	}
	(*list)[i].Count++
	return first
}

func (t *tally) lists() (allowed, refused []jobs.Decision) {
	return slices.Clone(t.allowed), slices.Clone(t.refused)
}
