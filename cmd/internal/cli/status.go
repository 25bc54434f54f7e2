package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/jobs"
)

const batchHelp = "\n\nBATCH is an id, a unique prefix of one, or a name, which stands for its newest run."

const idleNote = "no job of this batch is running; if its sbx submit has ended, the same command resumes it"

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status [BATCH]",
		Short: "Show one batch, or list all",
		Long:  "Show how far one batch has got, or list all batches, newest first." + batchHelp,
		Args:  arguments(0, 1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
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
		for _, batch := range batches {
			if err := jsonLines(os.Stdout).Encode(batch); err != nil {
				return err
			}
		}
		return nil
	}
	if len(batches) == 0 {
		say("no batches yet; run one with sbx submit")
		return nil
	}
	t := newTable(os.Stdout)
	t.row("BATCH", "NAME", "STATE", "DONE", "SPENT", "SUBMITTED", "JOBS")
	for _, b := range batches {
		t.row(b.ID, clip(b.Name, 40), string(b.State), fmt.Sprint(b.Done(), "/", b.Total), dollars(b.CostUSD), clock(b.CreatedAt), counts(b))
	}
	return t.flush()
}

func showBatch(b *jobs.Batch) error {
	spent := dollars(b.CostUSD)
	if b.Budget.MaxCostUSD > 0 {
		spent += " of " + dollars(b.Budget.MaxCostUSD)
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
	t.row("submitted", clock(b.CreatedAt))
	if b.Finished() {
		t.row("finished", clock(b.FinishedAt))
	}
	err := t.flush()
	if b.State == jobs.BatchQueued {
		say("%s", idleNote)
	}
	return err
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel BATCH [JOB]",
		Short: "Cancel a batch, or one job",
		Long:  "Cancel the queued and running jobs of a batch, or all samples of one job. Results so far are kept." + batchHelp,
		Args:  arguments(1, 2),
		RunE: a.withBatch(func(ctx context.Context, c *client.Client, batch *jobs.Batch, job string) error {
			n, err := c.Cancel(ctx, batch.ID, job)
			if err == nil {
				say("cancelled %s of batch %s", plural(n, "job"), batch.ID)
			}
			return err
		}),
	}
}

// withBatch makes the body of a command whose arguments are BATCH [JOB]. It
// resolves the batch once, since a name may stand for a newer run a moment later.
func (a *app) withBatch(use func(ctx context.Context, c *client.Client, batch *jobs.Batch, job string) error) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		batch, err := c.Batch(ctx, args[0])
		if err != nil {
			return err
		}
		return use(ctx, c, batch, strings.Join(args[1:], ""))
	})
}
