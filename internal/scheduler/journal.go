package scheduler

import (
	"cmp"
	"net/http"

	"sbx/internal/queue"
	"sbx/jobs"
)

// note logs and audits what a request did to a batch, and who sent it.
func (s *Scheduler) note(r *http.Request, action string, batch *queue.Batch, details map[string]any) {
	s.Log.Info("a batch was "+action, "batch", batch.ID, "name", batch.Settings.Name, "user", cmp.Or(userOf(r), "(operator)"), "details", details)
	s.audit(r.Context(), jobs.Event{Category: jobs.AboutBatch, Action: action, Target: batch.Settings.Name, Batch: batch.ID, User: userOf(r), Allowed: true, Details: details})
}

// noteWorkers logs who has come and gone since it returned before.
func (s *Scheduler) noteWorkers(before map[string]bool) map[string]bool {
	now := map[string]bool{}
	for _, w := range s.roster.Workers() {
		if now[w.Name] = true; !before[w.Name] {
			s.Log.Info("a worker joined", "worker", w.Name, "tiers", w.Tiers, "slots", w.Slots, "version", w.Version)
		}
	}
	for name := range before {
		if !now[name] {
			s.Log.Info("a worker is gone", "worker", name)
		}
	}
	return now
}
