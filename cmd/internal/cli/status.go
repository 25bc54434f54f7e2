package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/jobs"
)

const batchHelp = "\n\nBATCH is an id, a unique prefix of one, or a name, which stands for its newest run."

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status [BATCH]",
		Short: "Show one batch, or list all",
		Example: `  sbx status
  sbx status humaneval --json`,
		Long: "Show how far one batch has got, or list all batches, newest first." + batchHelp,
		Args: arguments(0, 1),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) == 0 {
				return listBatches(ctx, c, asJSON)
			}
			batch, err := c.Batch(ctx, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return jsonLines(os.Stdout).Encode(batch)
			}
			return showBatch(batch)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per batch")
	return command
}

func listBatches(ctx context.Context, c *client.Client, asJSON bool) error {
	batches, err := c.Batches(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return printLines(batches)
	}
	if len(batches) == 0 {
		say("no batches yet; run one with sbx submit")
		return nil
	}
	t := newTable(os.Stdout)
	t.row("BATCH", "NAME", "STATE", "DONE", "SPENT", "SUBMITTED", "JOBS")
	for _, b := range batches {
		summary := counts(b)
		if i := slices.IndexFunc(b.Waiting, func(w jobs.Wait) bool { return w.NoWorker }); i >= 0 {
			summary += " (" + clip(b.Waiting[i].Reason, 80) + ")"
		}
		t.row(b.ID, clip(b.Name, 40), string(b.State), fmt.Sprint(b.Done(), "/", b.Total), b.CostUSD.String(), clock(b.CreatedAt), summary)
	}
	return t.flush()
}

func showBatch(b *jobs.Batch) error {
	spent := b.CostUSD.String()
	if b.Budget.MaxCostUSD > 0 {
		spent += " of " + b.Budget.MaxCostUSD.String()
	}
	tokens := strconv.FormatInt(b.Tokens, 10)
	if b.Budget.MaxTokens > 0 {
		tokens += fmt.Sprint(" of ", b.Budget.MaxTokens)
	}
	t := newTable(os.Stdout)
	t.row("batch", b.ID)
	t.row("name", b.Name)
	t.row("state", string(b.State))
	t.row("jobs", fmt.Sprintf("%d of %d done: %s", b.Done(), b.Total, counts(b)))
	t.row("spent", spent)
	t.row("tokens", tokens)
	t.row("submitted", strings.TrimSuffix(clock(b.CreatedAt)+" by "+b.Submitter, " by "))
	if b.Priority != 0 {
		t.row("priority", strconv.Itoa(b.Priority))
	}
	if b.Retries > 0 {
		t.row("retried", plural(b.Retries, "time"))
	}
	if b.Finished() {
		t.row("finished", clock(b.FinishedAt))
	}
	for _, wait := range b.Waiting {
		t.row("waiting", plural(wait.Jobs, "job")+": "+wait.Reason)
	}
	err := t.flush()
	for i, wait := range b.Waiting {
		if wait.Hint != "" && !slices.ContainsFunc(b.Waiting[:i], func(w jobs.Wait) bool { return w.Hint == wait.Hint }) {
			say("hint: %s", plain(wait.Hint))
		}
	}
	return err
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }
