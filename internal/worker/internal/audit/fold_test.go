package audit

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sbx/jobs"
)

func TestAnEndlessFloodGivesFewEntriesThatAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var events []jobs.Event
		trail := New(t.Context(), Config{Emit: func(e jobs.Event) {
			mu.Lock()
			defer mu.Unlock()
			events = append(events, e)
		}})
		const calls = 8 * 3600 * 4
		for n := range calls {
			trail.Fold(jobs.Event{Category: jobs.AboutModel, Target: "m", Allowed: true, Details: map[string]any{"tokens": 3.0}})
			if n == calls/2 {
				trail.Fold(jobs.Event{Category: jobs.AboutNetwork, Target: "rare", Details: map[string]any{}})
			}
			time.Sleep(time.Second / 4)
		}
		trail.Close()
		var count, tokens float64
		for _, e := range events {
			if e.Allowed {
				count, tokens = count+float64(e.Count), tokens+e.Details["tokens"].(float64)
			}
		}
		if count != calls || tokens != 3*calls || len(events) > 400 {
			t.Errorf("%d entries stand for %v calls and %v tokens", len(events), count, tokens)
		}
		if !slices.ContainsFunc(events, func(e jobs.Event) bool { return e.Target == "rare" }) {
			t.Error("the flood hid a refusal")
		}
	})
}

func TestManyKindsOfAllowedEventsHideNoRefusal(t *testing.T) {
	var targets []string
	trail := New(t.Context(), Config{Emit: func(e jobs.Event) { targets = append(targets, e.Target) }})
	for n := range 100 {
		trail.Fold(jobs.Event{Target: fmt.Sprint(n), Allowed: true, Details: map[string]any{}})
	}
	trail.Fold(jobs.Event{Target: "refused", Details: map[string]any{}})
	trail.Close()
	if got := fmt.Sprint(targets[mostKept-1:]); got != "[31 refused others]" {
		t.Error(got)
	}
}
