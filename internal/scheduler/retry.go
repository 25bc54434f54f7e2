package scheduler

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"sbx/internal/api"
	"sbx/internal/jobspec"
	"sbx/internal/queue"
	"sbx/jobs"
)

// retry begins a round for the jobs of a finished batch that have no verdict,
// and answers with its status. That is unchanged if there are none.
func (s *Scheduler) retry(w *response, r *http.Request) error {
	ctx := r.Context()
	var request api.Retry
	if err := readRequest(r.Body, &request); err != nil {
		return err
	}
	if (request.Local || request.Home != "") && userOf(r) != "" { // it would run with the operator's own keys and paths
		return fail(http.StatusForbidden, "leave out local and home", "only the operator may retry a batch as a local one")
	}
	for {
		batch, err := s.find(r)
		if err != nil {
			return err
		}
		l, err := s.caughtUp(ctx, batch)
		if err == nil {
			err = s.beginRound(ctx, l, request)
		}
		if err == nil {
			l, err = s.ledgerOf(ctx, l.batch)
		}
		if err == nil {
			s.note(r, "retried", batch, map[string]any{"round": l.Round})
			return w.json(s.view(l))
		} else if !errors.Is(err, queue.ErrConflict) {
			return err
		}
	}
}

// beginRound changes the ledger's batch, and saves it.
func (s *Scheduler) beginRound(ctx context.Context, l ledger, request api.Retry) error {
	batch, asked := l.batch, request.Budget
	budget := jobs.Budget{MaxCostUSD: cmp.Or(asked.MaxCostUSD, batch.Settings.Budget.MaxCostUSD), MaxTokens: cmp.Or(asked.MaxTokens, batch.Settings.Budget.MaxTokens)}
	switch {
	case !l.finished() && l.Round > 0 && budget == batch.Settings.Budget: // the caller joins the retry that is under way
		if !batch.Local || request.Local || request.Home != "" {
			return nil
		}
		batch.Local, batch.Path, batch.Home = false, "", ""
		return s.Queue.SaveBatch(ctx, batch)
	case !l.finished():
		return fail(http.StatusConflict, "wait for it, resume it with the same sbx submit, or end it with sbx cancel "+batch.ID, "batch %s is unfinished", batch.ID)
	case l.Round > request.Retries:
		return nil
	}
	batch.Settings.Budget = budget
	if err := jobspec.ValidateSettings(batch.Settings); err != nil {
		return invalid("%w", err)
	}
	round, planned, err := s.plan(ctx, l)
	first := slices.Index(planned, true)
	if err != nil || first < 0 {
		return err
	}
	_, job, err := readJob(s.Queue.OpenManifest(ctx, batch), first)
	if err != nil {
		return err
	}
	if !budget.Covers(l.Spent.Plus(jobspec.Cap(job))) {
		return fail(http.StatusConflict, "give the batch a larger one with --max-cost-usd or --max-tokens",
			"the budget leaves no room for a job: $%.4f and %d tokens are spent, and the next may take $%.4f and %d",
			l.Spent.CostUSD.Float(), l.Spent.Tokens, jobspec.Cap(job).CostUSD.Float(), jobspec.Cap(job).Tokens)
	}
	if err := cmp.Or(s.room(ctx), s.roomForQueues(ctx, batch)); err != nil {
		return err
	}
	if round.Plan, err = s.Queue.PutPlan(ctx, batch, planned); err != nil {
		return err
	}
	// A batch of the fleet never becomes local: that would vouch for its mounts and tiers.
	batch.Round, batch.Cancelled, batch.Local = round, false, batch.Local && (request.Local || request.Home != "")
	if batch.Home = request.Home; !batch.Local {
		batch.Home = ""
	}
	return s.Queue.SaveBatch(ctx, batch)
}

// plan returns the round after a finished one, and which jobs it runs.
func (s *Scheduler) plan(ctx context.Context, l ledger) (round queue.Round, planned []bool, err error) {
	batch := l.batch
	round = queue.Round{Number: l.Round + 1, Sizes: make([]int, len(batch.Classes)), Kept: map[jobs.Status]int{}, Spent: l.Spent}
	if round.Seq, err = s.Queue.LastSeq(ctx, batch.ID); err != nil {
		return round, nil, err
	}
	planned = slices.Repeat([]bool{true}, batch.Total)
	if round.Seq > 0 {
		err := s.Queue.Follow(ctx, batch.ID, 0, func(event queue.Event) error {
			if event.Status.Verdict() && event.Index >= 0 && event.Index < batch.Total && planned[event.Index] {
				planned[event.Index] = false
				round.Kept[event.Status]++
			}
			if event.Seq >= round.Seq {
				return errEnough
			}
			return nil
		})
		if !errors.Is(err, errEnough) {
			return round, nil, err
		}
	}

	manifest := s.Queue.OpenManifest(ctx, batch)
	for index, yes := range planned {
		if yes {
			class, err := manifest.Class(index)
			if err != nil {
				return round, nil, err
			}
			round.Sizes[class]++
		}
	}
	return round, planned, nil
}
