package cli

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/jobs"
)

// A retry is one use of sbx retry.
type retry struct {
	runner
	maxCostUSD float64
	maxTokens  int64
}

func (a *app) retryCommand() *cobra.Command {
	r := &retry{runner: runner{app: a}}
	command := &cobra.Command{
		Use:   "retry BATCH",
		Short: "Run again the jobs of a batch that have no verdict",
		Example: `  sbx retry humaneval
  sbx retry humaneval --max-cost-usd 20`,
		Long: `Run again the error, skipped and cancelled jobs of a finished batch. Their new results take
the place of the old, and a verdict is never replaced. The exit code is that of sbx submit.` + batchHelp,
		Args: arguments(1, 1),
	}
	r.register(command)
	flags := command.Flags()
	flags.Float64Var(&r.maxCostUSD, "max-cost-usd", 0, "the batch's new budget in `dollars`, including what it has spent")
	flags.Int64Var(&r.maxTokens, "max-tokens", 0, "the batch's new budget in `tokens`, including what it has spent")
	command.RunE = func(command *cobra.Command, args []string) error {
		const most = 1e12 // which keeps the amount within an integer; the server has the real bound
		budget := jobs.Budget{MaxCostUSD: jobs.Dollars(min(r.maxCostUSD, most)), MaxTokens: r.maxTokens}
		if flags.Changed("max-cost-usd") && (math.IsNaN(r.maxCostUSD) || budget.MaxCostUSD <= 0) || flags.Changed("max-tokens") && budget.MaxTokens <= 0 {
			return exitWith(exitBadInput, input.WithHint(errors.New("a budget must be above zero"), "leave the flag out to keep the batch's own"))
		}
		if err := checkResultsFile(r.results, func(fs.FileInfo) bool { return false }); err != nil {
			return exitWith(exitBadInput, err)
		}
		return r.prepare(func() error {
			return r.run(command.Context(), func(ctx context.Context, c *client.Client) (*jobs.Batch, error) {
				batch, err := r.begin(ctx, c, args[0], budget)
				return batch, asBadInput(err)
			})
		})
	}
	return command
}

func (r *retry) begin(ctx context.Context, c *client.Client, name string, budget jobs.Budget) (*jobs.Batch, error) {
	before, err := c.Batch(ctx, name)
	if err != nil {
		return nil, err
	}
	if r.local() {
		if err := r.equip(ctx, before); err != nil {
			return nil, exitWith(exitBadInput, err)
		}
	}
	batch, err := c.Retry(ctx, before, client.RetryOptions{Budget: budget, Local: r.local()})
	switch {
	case err != nil:
		return nil, err
	case batch.Retries > before.Retries:
		again := before.Counts[jobs.Error] + before.Counts[jobs.Skipped] + before.Counts[jobs.Cancelled]
		say("batch %s (%s): running %d of %s again", batch.ID, plain(batch.Name), again, plural(batch.Total, "job"))
	case before.Finished():
		say("batch %s (%s): every job has a verdict, so there is nothing to retry", batch.ID, plain(batch.Name))
		return batch, nil
	default:
		say("resuming batch %s (%s): %d of %s done", batch.ID, plain(batch.Name), batch.Done(), plural(batch.Total, "job"))
	}
	r.warnIfPathChanged(batch)
	return batch, nil
}

// equip readies the command's own worker. A local batch is the caller's own, so
// what it names is allowed. A fleet's may be anyone's, and gets only what the flags give.
func (r *retry) equip(ctx context.Context, batch *jobs.Batch) error {
	if !batch.Local {
		if _, err := r.machine.OpenFor(ctx, r.outfit.askedTiers); err != nil {
			return err
		}
	}
	for _, needs := range batch.Needs {
		if batch.Local || slices.Contains(decide.Strongest(), needs.Tier) { // whose probe may be slow
			r.machine.Probe(ctx, needs.Tier)
		}
		if batch.Local {
			for _, path := range needs.Paths {
				if err := r.outfit.allowPath(path); err != nil {
					return err
				}
			}
		}
		if err := r.outfit.check(r.machine, needs); err != nil {
			return err
		}
	}
	return nil
}
