package scheduler

import (
	"net/http"
)

// remove deletes a finished batch or, with ?force=true, cancels it first.
func (s *Scheduler) remove(w *response, r *http.Request) error {
	ctx := r.Context()
	batch, err := s.find(r)
	if err != nil {
		return err
	}
	l, err := s.caughtUp(ctx, batch)
	if err == nil && !l.finished() && r.URL.Query().Get("force") != "true" {
		return fail(http.StatusConflict, "sbx rm --force cancels it first", "batch %s is unfinished", batch.ID)
	}
	if err == nil {
		l, err = s.cancelBatch(ctx, l)
	}
	if err == nil {
		err = s.Queue.Remove(ctx, l.batch)
	}
	if err != nil {
		return err
	}
	s.note(r, "removed", batch, nil)
	return w.json(s.view(l))
}
