// Package audit keeps what a worker does and decides for one sandbox: as events
// for the audit log, and as decisions for a result.
package audit

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"

	"sbx/internal/records"
	"sbx/jobs"
)

// Of a longer text, the start and the end are kept.
const (
	longestText = 300
	// LongestCommand holds for the event of a command's start.
	LongestCommand = 4096
)

// Config describes the trail of a sandbox.
type Config struct {
	Log *slog.Logger
	// Level is the capability's audit_level.
	Level string
	// Batch and Sandbox go into each event, and so does Step, the part of a job that is not its own command.
	Batch, Sandbox, Step string
	// Emit, unless nil, gets the events. It must not block.
	Emit func(jobs.Event)
}

// A Trail is safe for concurrent use. Close it.
type Trail struct {
	Config
	ctx   context.Context // for the trace id in the log
	least jobs.Level

	mu       sync.Mutex
	whole    tally
	watching map[*tally]bool
	folds    folds
}

// New returns a trail.
func New(ctx context.Context, config Config) *Trail {
	return &Trail{Config: config, ctx: ctx, least: cmp.Or(jobs.Level(config.Level), jobs.LevelInfo), watching: map[*tally]bool{}}
}

var categories = map[jobs.DecisionKind]jobs.Category{
	jobs.OnEgress: jobs.AboutNetwork, jobs.OnModel: jobs.AboutModel, jobs.OnUsage: jobs.AboutUsage, jobs.OnTool: jobs.AboutTool,
}

var actions = map[jobs.DecisionKind]string{jobs.OnEgress: "connect", jobs.OnModel: "call", jobs.OnUsage: "report", jobs.OnTool: "call"}

// Allow records that a job got what it asked for.
func (t *Trail) Allow(kind jobs.DecisionKind, target, reason string) {
	if jobs.LevelInfo.AtLeast(t.least) {
		t.decide(true, jobs.Decision{Kind: kind, Target: target, Reason: reason})
	}
}

// Refuse records that it did not. The hint may be empty.
func (t *Trail) Refuse(kind jobs.DecisionKind, target, reason, hint string) {
	t.decide(false, jobs.Decision{Kind: kind, Target: target, Reason: reason, Hint: hint})
}

func (t *Trail) decide(allowed bool, d jobs.Decision) {
	d.Target, d.Reason, d.Hint = clip(d.Target), clip(d.Reason), clip(d.Hint)
	e, answer := jobs.Event{Category: categories[d.Kind], Action: actions[d.Kind], Target: d.Target, Allowed: allowed}, "allowed"
	if e.Details = map[string]any{"reason": d.Reason}; !allowed {
		e.Level, answer = jobs.LevelWarning, "refused"
	}
	t.Fold(e)
	t.mu.Lock()
	defer t.mu.Unlock()
	if first := t.whole.add(allowed, d); first != nil {
		t.Log.InfoContext(t.ctx, answer, "kind", first.Kind, "target", first.Target, "reason", first.Reason)
	}
	for part := range t.watching {
		part.add(allowed, d)
	}
}

// Note records an event of which a job cannot cause a flood.
func (t *Trail) Note(e jobs.Event) {
	if e, kept := t.complete(e); kept {
		t.Emit(e)
	}
}

// Fold records one of which it can.
func (t *Trail) Fold(e jobs.Event) {
	if e, kept := t.complete(e); kept {
		t.folds.add(e, t.Emit)
	}
}

// complete also reports whether the event is kept, as refusals and kills are at any level.
func (t *Trail) complete(e jobs.Event) (_ jobs.Event, kept bool) {
	if t.Emit == nil || e.Allowed && !cmp.Or(e.Level, jobs.LevelInfo).AtLeast(t.least) {
		return e, false
	}
	e.Batch, e.Sandbox, e.Details = t.Batch, t.Sandbox, maps.Clone(e.Details)
	if t.Step != "" {
		if e.Details == nil {
			e.Details = map[string]any{}
		}
		e.Details["step"] = t.Step
	}
	if e.Category == jobs.AboutExecution && e.Action == "start" {
		e.Target = clipTo(LongestCommand, e.Target)
	} else {
		e.Target = clip(e.Target)
	}
	for key, value := range e.Details {
		if value == nil || value == "" {
			delete(e.Details, key)
		} else if text, ok := value.(string); ok {
			e.Details[key] = clip(text)
		}
	}
	return records.Stamp(e), true
}

// Close emits the counts that are pending.
func (t *Trail) Close() { t.folds.flush(t.Emit) }

// Decisions returns all that were allowed and refused, each in the order of its first time.
func (t *Trail) Decisions() (allowed, refused []jobs.Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.whole.lists()
}

// Watch returns a function that is like Decisions for the time from now until its first call.
func (t *Trail) Watch() func() (allowed, refused []jobs.Decision) {
	part := &tally{}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watching[part] = true
	return func() (allowed, refused []jobs.Decision) {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.watching, part)
		return part.lists()
	}
}

func clip(text string) string { return clipTo(longestText, text) }

func clipTo(most int, text string) string {
	if len(text) > most {
		text = text[:most*2/3] + "…" + text[len(text)-most/3:]
	}
	return strings.ToValidUTF8(text, "?")
}
