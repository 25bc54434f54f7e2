package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/internal/records"
	"sbx/jobs"
)

const (
	// DefaultAuditMB is the size to which the audit log is trimmed.
	DefaultAuditMB = 1024
	// mostNewest bounds the events that one request holds in memory.
	mostNewest = 100_000
)

// audit writes an event of the scheduler's own. What it is about has happened, so a failure is only logged.
func (s *Scheduler) audit(ctx context.Context, e jobs.Event) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestCatchUp)
	defer cancel()
	if err := s.Queue.PutEvents(ctx, records.Stamp(e)); err != nil {
		s.Log.Warn("cannot write the audit log", "action", e.Action, "error", err)
	}
}

// emptyInbox moves the events that sbx run has left into the audit log.
func (s *Scheduler) emptyInbox(ctx context.Context) error {
	if s.Inbox == nil {
		return nil
	}
	return s.Inbox(func(events []jobs.Event) error { return s.Queue.PutEvents(ctx, events...) })
}

func (s *Scheduler) tendAudit(ctx context.Context) error {
	return errors.Join(s.emptyInbox(ctx), s.Queue.TrimAudit(ctx, uint64(cmp.Or(s.AuditMB, DefaultAuditMB))<<20))
}

// An auditQuery is the filters of a request.
type auditQuery struct {
	queue.AuditRange
	batch, sandbox string
	levels         []jobs.Level
	least          jobs.Level
	categories     []jobs.Category
	until          time.Time
	denied         bool
	newest         int
}

func (q *auditQuery) matches(e *jobs.Event) bool {
	return (q.batch == "" || e.Batch == q.batch) && (q.sandbox == "" || e.Sandbox == q.sandbox) &&
		(q.levels == nil || slices.Contains(q.levels, e.Level)) && (q.least == "" || e.Level.AtLeast(q.least)) &&
		(q.categories == nil || slices.Contains(q.categories, e.Category)) &&
		!e.Time.Before(q.Since) && (q.until.IsZero() || e.Time.Before(q.until)) && (!q.denied || !e.Allowed)
}

func (s *Scheduler) readAuditQuery(r *http.Request) (q *auditQuery, err error) {
	values := r.URL.Query()
	q = &auditQuery{denied: values.Get("denied") == "true"}
	q.Follow = values.Get("follow") == "true"
	least, badLeast := words(values, "min_level", jobs.Levels())
	var badLevel, badCategory error
	q.levels, badLevel = words(values, "level", jobs.Levels())
	q.categories, badCategory = words(values, "category", jobs.Categories())
	if q.least, err = cmp.Or(least...), cmp.Or(badLeast, badLevel, badCategory); err != nil {
		return nil, err
	}
	for key, to := range map[string]*time.Time{"since": &q.Since, "until": &q.until} {
		if values.Has(key) {
			if *to, err = time.Parse(time.RFC3339, values.Get(key)); err != nil {
				return nil, invalid("%s: %w", key, err)
			}
		}
	}
	if q.newest, err = readLimit(values, 0, mostNewest); err != nil {
		return nil, err
	}
	if values.Has("after") {
		var ok bool
		if q.After, ok = queue.ParseAuditCursor(values.Get("after")); !ok {
			return nil, invalid("after: %q is not the cursor of an event", values.Get("after"))
		}
	}
	return q, s.scope(r, q)
}

// scope resolves the batch and the sandbox. Events outlive both, so a whole id need not be known.
func (s *Scheduler) scope(r *http.Request, q *auditQuery) error {
	values := r.URL.Query()
	if q.batch, q.sandbox = values.Get("batch"), values.Get("sandbox"); values.Has("batch") && q.batch == "" || values.Has("sandbox") && q.sandbox == "" {
		return invalid("the batch or the sandbox is empty")
	}
	if q.batch != "" {
		if batch, err := s.findBatch(r.Context(), q.batch); err == nil {
			q.batch = batch.ID
		} else if !queue.ValidID(q.batch) {
			return err
		}
	}
	const uuidLength = 36 // as sbx run names its sandbox
	if ref, isJob := queue.ParseRef(q.sandbox); isJob {
		q.Scope = ref.Batch
	} else if q.Scope = cmp.Or(q.sandbox, q.batch); q.sandbox != "" {
		if box, err := s.findBox(r.Context(), q.sandbox); err == nil {
			q.Scope, q.sandbox = box.ID, box.ID
		} else if !queue.ValidID(q.sandbox) && len(q.sandbox) != uuidLength {
			return err
		}
	}
	return nil
}

// readAudit streams events, one a line, in the order in which they were stored.
func (s *Scheduler) readAudit(w *response, r *http.Request) error {
	ctx := r.Context()
	q, err := s.readAuditQuery(r)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.emptyInbox(ctx), s.roster.Settle(ctx)); err != nil {
		return err
	}
	s.Queue.FlushAuditors(ctx, s.roster.Workers())
	w.Header().Set("Content-Type", "application/jsonl")
	encoder := json.NewEncoder(w)
	var held []*jobs.Event
	q.CaughtUp = func() error {
		for _, e := range held[max(0, len(held)-q.newest):] {
			if err := encoder.Encode(e); err != nil {
				return err
			}
		}
		held, q.newest = nil, 0
		w.flush()
		return nil
	}
	if q.Follow { // what sbx run leaves is in a file
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			for ticker := time.NewTicker(time.Second); ctx.Err() == nil; <-ticker.C {
				_ = s.emptyInbox(ctx) // the events stay there
			}
		}()
	}
	return s.Queue.ReadAudit(ctx, q.AuditRange, func(e *jobs.Event) error {
		switch {
		case !q.matches(e):
		case q.newest == 0:
			return encoder.Encode(e)
		default:
			held = append(held[max(0, len(held)+1-q.newest):], e)
		}
		return nil
	})
}

// clearAudit removes the events of a batch or a persistent sandbox, or all, and records that.
func (s *Scheduler) clearAudit(w *response, r *http.Request) error {
	ctx, q := r.Context(), &auditQuery{}
	if err := cmp.Or(s.scope(r, q), s.emptyInbox(ctx), s.roster.Settle(ctx)); err != nil {
		return err
	}
	if q.sandbox != "" && (q.batch != "" || q.sandbox != q.Scope) {
		return fail(http.StatusBadRequest, "name the batch alone", "the events of a job can be cleared only with those of its batch")
	}
	s.Queue.FlushAuditors(ctx, s.roster.Workers())
	var cleared api.Clearance
	err := s.Queue.ReadAudit(ctx, queue.AuditRange{Scope: q.Scope}, func(e *jobs.Event) error {
		cleared.Cleared += e.Count
		return nil
	})
	if err == nil {
		err = s.Queue.ClearAudit(ctx, q.Scope)
	}
	if err != nil {
		return err
	}
	s.audit(ctx, jobs.Event{
		Level: jobs.LevelWarning, Category: jobs.AboutAccess, Action: "audit_cleared", Target: cmp.Or(q.Scope, "all"), Allowed: true,
		Details: map[string]any{"events": cleared.Cleared},
	})
	return w.json(cleared)
}
