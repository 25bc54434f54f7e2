package scheduler

import (
	"cmp"
	"net/http"
)

// note logs what a request did to a batch, and who sent it.
func (s *Scheduler) note(r *http.Request, what, batch string, more ...any) {
	s.Log.Info(what, append([]any{"batch", batch, "user", cmp.Or(userOf(r), "(operator)")}, more...)...)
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
