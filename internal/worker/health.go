package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
)

// reprobeInterval is how often a withdrawn tier is tried.
const reprobeInterval = 3 * time.Second

// adopt takes in the end of a late tier's probe.
func (w *worker) adopt(probed Probed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Late.Names = slices.DeleteFunc(slices.Clone(w.Late.Names), func(name capability.Tier) bool { return name == probed.Name })
	if probed.Tier != nil {
		w.Tiers[probed.Name] = probed.Tier
		w.Log.Info("offering another tier", "tier", probed.Name)
	}
	w.announcer.Now()
}

// withdrawIfBroken probes a tier after a fault in it, and reports whether it is
// out of order. A fleet's worker then stops offering it until it works again, or
// a full disk would use up the attempts of every job that it could get.
func (w *worker) withdrawIfBroken(ctx context.Context, name capability.Tier) bool {
	if w.Batch != "" {
		return false
	}
	_, err := tiers.Probe(ctx, w.tier(name))
	if err == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() == nil && w.troubles[name] == "" {
		w.troubles[name] = fmt.Sprintf("the %s tier has stopped working: %v", name, err)
		w.Log.Error("withdrawing a tier until it works again", "tier", name, "error", err)
		w.announcer.Now()
	}
	return true
}

// reprobe offers again each withdrawn tier that passes its probe, until ctx ends.
func (w *worker) reprobe(ctx context.Context) {
	for {
		select {
		case <-time.After(reprobeInterval):
		case <-ctx.Done():
			return
		}
		w.mu.Lock()
		withdrawn := slices.Collect(maps.Keys(w.troubles))
		w.mu.Unlock()
		for _, name := range withdrawn {
			if _, err := tiers.Probe(ctx, w.tier(name)); err == nil {
				w.mu.Lock()
				delete(w.troubles, name)
				w.mu.Unlock()
				w.Log.Info("a tier works again", "tier", name)
				w.announcer.Now()
			}
		}
	}
}
