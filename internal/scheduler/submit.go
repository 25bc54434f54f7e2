package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"reflect"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"sbx/internal/api"
	"sbx/internal/decide"
	"sbx/internal/jobspec"
	"sbx/internal/lazy"
	"sbx/internal/queue"
	"sbx/internal/telemetry"
)

var digest = lazy.Regexp(`^[0-9a-f]{64}$`)

// submit stores a batch under an id of the client's choice, so repeating the
// request is harmless. It answers with another batch if it resumes that one.
func (s *Scheduler) submit(w *response, r *http.Request) error {
	ctx, span := telemetry.Start(telemetry.WithParent(r.Context(), r.Header.Get(telemetry.Header)), "accept batch", trace.WithSpanKind(trace.SpanKindServer))
	batch, err := s.accept(r.WithContext(ctx))
	if err == nil {
		span.SetAttributes(telemetry.BatchID.String(batch.ID))
	}
	telemetry.End(span, err)
	// A client that is still sending might see a broken connection, not the answer.
	_, _ = io.Copy(io.Discard, r.Body)
	if err != nil {
		return err
	}
	s.note(r, "submitted", batch, map[string]any{"jobs": batch.Total, "resumed": batch.ID != r.PathValue("batch")})
	l, err := s.caughtUp(r.Context(), batch)
	if err != nil {
		return err
	}
	return w.json(s.view(l))
}

func (s *Scheduler) accept(r *http.Request) (*queue.Batch, error) {
	ctx, id := r.Context(), r.PathValue("batch")
	if !queue.ValidID(id) {
		return nil, invalid("a batch id is twelve hexadecimal digits, not %q", id)
	}
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, invalid("%w", err)
	}
	submission, err := readSubmission(parts)
	if err != nil {
		return nil, err
	}
	if submission.Local && userOf(r) != "" { // a command that retries it would allow all that it names
		return nil, fail(http.StatusForbidden, "leave out local", "only the operator may submit a local batch")
	}
	if batch, err := s.existing(r, id, submission); batch != nil || err != nil {
		return batch, err
	}
	if err := s.room(ctx); err != nil {
		return nil, err
	}

	draft, err := s.Queue.Begin(ctx, id)
	if err != nil {
		return nil, err
	}
	batch := &queue.Batch{
		ID: id, Settings: submission.Settings, Key: submission.Key, Env: submission.Env,
		Local: submission.Local, Path: submission.Path, Submitter: userOf(r), Trace: telemetry.TraceParent(ctx),
		Toolbox: submission.Toolbox, Home: submission.Home,
	}
	err = (&intake{Scheduler: s, ctx: ctx, draft: draft, batch: batch}).store(parts)
	var other *queue.Batch
	if err == nil {
		s.sealing.Lock()
		defer s.sealing.Unlock()
		other, err = s.existing(r, id, submission)
	}
	if err == nil && other == nil {
		err = s.roomForQueues(ctx, batch)
	}
	if err == nil && other == nil {
		if err = draft.Seal(ctx, batch); !errors.Is(err, queue.ErrConflict) {
			return batch, err
		}
		if other, err = s.Queue.Batch(ctx, id); err != nil || other.Draft == draft.Name {
			return other, err
		}
	}
	// Also when the client has gone. What this leaves, a later sweep removes.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestWait)
	defer cancel()
	_ = draft.Discard(ctx)
	return other, err
}

func readSubmission(parts *multipart.Reader) (*api.Submission, error) {
	part, err := parts.NextPart()
	if err != nil || part.FormName() != api.PartSubmission {
		return nil, invalid("the first part must be %q", api.PartSubmission)
	}
	submission := &api.Submission{}
	if err := readRequest(part, submission); err != nil {
		return nil, err
	}
	if !digest().MatchString(submission.Key) {
		return nil, invalid("the key must be a SHA-256 in hexadecimal")
	}
	submission.Local = submission.Local || submission.Home != ""
	if err := cmp.Or(checkEnv(submission.Env), jobspec.ValidateToolbox(submission.Toolbox)); err != nil {
		return nil, invalid("%w", err)
	}
	if err := jobspec.ValidateSettings(submission.Settings); err != nil {
		return nil, invalid("%w", err)
	}
	return submission, nil
}

func checkEnv(env map[string]string) error {
	for name, value := range env {
		if !decide.ValidEnvName(name) || slices.Contains([]byte(value), 0) {
			return fmt.Errorf("env: %q cannot be a variable", name)
		}
	}
	return nil
}

// existing returns the batch that a submission repeats or resumes, if any. A
// local batch that is resumed through a server goes to the fleet.
func (s *Scheduler) existing(r *http.Request, id string, submission *api.Submission) (*queue.Batch, error) {
	ctx := r.Context()
	batch, err := s.Queue.Batch(ctx, id)
	switch {
	case err == nil && batch.Key != submission.Key:
		return nil, fail(http.StatusConflict, "choose the id at random", "batch %s has other content", id)
	case !errors.Is(err, queue.ErrNotFound):
		return batch, err
	case submission.New:
		return nil, nil
	}
	if batch, err = s.resumable(ctx, submission, userOf(r)); batch == nil {
		return nil, err
	}
	take := func(b *queue.Batch) {
		if b.Toolbox, b.Home = cmp.Or(submission.Toolbox, b.Toolbox), submission.Home; !b.Local || !submission.Local {
			b.Local, b.Path, b.Home = false, "", ""
		}
	}
	taken := *batch
	if take(&taken); reflect.DeepEqual(&taken, batch) {
		return batch, nil
	}
	return s.Queue.ChangeBatch(ctx, batch.ID, take)
}

// resumable returns the newest unfinished batch that has a submission's content, if any.
// Where a program's functions are called, it must be the same user's.
func (s *Scheduler) resumable(ctx context.Context, submission *api.Submission, user string) (newest *queue.Batch, _ error) {
	marks, err := s.Queue.Marks(ctx)
	if err != nil {
		return nil, err
	}
	for _, mark := range marks {
		if mark.Key != submission.Key {
			continue
		}
		batch, err := s.Queue.Batch(ctx, mark.ID)
		var l ledger
		if err == nil {
			l, err = s.ledgerOf(ctx, batch)
		}
		if errors.Is(err, queue.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		own := batch.Submitter == user || batch.Toolbox == nil && submission.Toolbox == nil
		if own && !l.batch.Cancelled && !l.finished() && (newest == nil || batch.CreatedAt.After(newest.CreatedAt)) {
			newest = l.batch
		}
	}
	return newest, nil
}

// room refuses new work on a store that is short of space, which leaves that
// space to the results of the work it has.
func (s *Scheduler) room(ctx context.Context) error {
	if s.Room == nil {
		return nil
	}
	return s.Room(ctx)
}

func (s *Scheduler) roomForQueues(ctx context.Context, batch *queue.Batch) error {
	marks, err := s.Queue.Marks(ctx)
	queues := len(batch.Classes)
	for _, mark := range marks {
		queues += mark.Queues
	}
	if queues > queue.MaxQueues {
		return fail(http.StatusTooManyRequests, "wait for some to finish or cancel them, and put more jobs in each batch",
			"there are too many unfinished batches: at most %d queues, one for each batch and kind of worker that it needs", queue.MaxQueues)
	}
	return err
}
