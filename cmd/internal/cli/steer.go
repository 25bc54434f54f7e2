package cli

import (
	"context"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/jobs"
)

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel BATCH [JOB]",
		Short: "Cancel a batch, or one job",
		Example: `  sbx cancel humaneval
  sbx cancel humaneval 17`,
		Long: "Cancel the queued and running jobs of a batch, or all samples of one job. Results so far are kept." + batchHelp,
		Args: arguments(1, 2),
		RunE: a.withBatch(func(ctx context.Context, c *client.Client, batch *jobs.Batch, job string) error {
			n, err := c.Cancel(ctx, batch.ID, job)
			if err == nil {
				say("cancelled %s of batch %s", plural(n, "job"), batch.ID)
			}
			return err
		}),
	}
}

func (a *app) rmCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "rm BATCH...",
		Short: "Delete batches with their results, logs and artifacts",
		Example: `  sbx rm hello limits
  sbx rm --force humaneval`,
		Long: "Delete finished batches with their results, logs and artifacts. This cannot be undone." + batchHelp,
		Args: arguments(1, math.MaxInt),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			// All names first: once a run is gone, its name stands for the one before.
			var batches []*jobs.Batch
			for _, name := range args {
				batch, err := c.Batch(ctx, name)
				if err != nil {
					return err
				}
				if !slices.ContainsFunc(batches, func(b *jobs.Batch) bool { return b.ID == batch.ID }) {
					batches = append(batches, batch)
				}
			}
			for _, batch := range batches {
				if err := c.Remove(ctx, batch.ID, force); err != nil {
					return err
				}
				say("removed batch %s (%s)", batch.ID, plain(batch.Name))
			}
			return nil
		}),
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "cancel a batch that is unfinished, and delete it")
	return command
}
