// Package audit keeps the decisions that a worker makes on one job's requests.
package audit

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"sbx/jobs"
)

const (
	// mostKept is how many distinct decisions of each answer are kept. Later ones are only counted.
	mostKept    = 32
	longestText = 300
)

// A Trail folds equal decisions into a count, and logs the first of each. It is
// safe for concurrent use.
type Trail struct {
	ctx context.Context // for the trace id in the log
	log *slog.Logger
	// grants is false if only refusals are kept.
	grants bool

	mu               sync.Mutex
	allowed, refused []jobs.Decision
}

// New returns the trail of a job that has an audit_level.
func New(ctx context.Context, log *slog.Logger, level string) *Trail {
	return &Trail{ctx: ctx, log: log, grants: level == "" || level == "debug" || level == "info"}
}

// Allow records that a job got what it asked for.
func (t *Trail) Allow(kind jobs.DecisionKind, target, reason string) {
	if t.grants {
		t.add(&t.allowed, "allowed", jobs.Decision{Kind: kind, Target: target, Reason: reason})
	}
}

// Refuse records that it did not. The hint may be empty.
func (t *Trail) Refuse(kind jobs.DecisionKind, target, reason, hint string) {
	t.add(&t.refused, "refused", jobs.Decision{Kind: kind, Target: target, Reason: reason, Hint: hint})
}

func (t *Trail) add(list *[]jobs.Decision, answer string, d jobs.Decision) {
	d.Target, d.Reason, d.Hint = clip(d.Target), clip(d.Reason), clip(d.Hint)
	t.mu.Lock()
	defer t.mu.Unlock()
	find := func() int {
		return slices.IndexFunc(*list, func(o jobs.Decision) bool { return o.Kind == d.Kind && o.Target == d.Target && o.Reason == d.Reason })
	}
	i := find()
	if i < 0 && len(*list) >= mostKept {
		d = jobs.Decision{Kind: d.Kind, Target: "others", Reason: "too many to list"}
		i = find()
	}
	if i < 0 {
		i, *list = len(*list), append(*list, d)
		t.log.InfoContext(t.ctx, answer, "kind", d.Kind, "target", d.Target, "reason", d.Reason)
	}
	(*list)[i].Count++
}

// Decisions returns what was allowed and what was refused, each in the order of its first time.
func (t *Trail) Decisions() (allowed, refused []jobs.Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.allowed), slices.Clone(t.refused)
}

func clip(text string) string {
	if len(text) > longestText {
		text = text[:longestText] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}
