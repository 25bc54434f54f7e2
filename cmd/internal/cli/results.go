package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/internal/display"
	"sbx/internal/input"
	"sbx/jobs"
)

func (a *app) resultsCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "results BATCH [JOB]",
		Short: "Print the results of a batch",
		Example: `  sbx results humaneval
  sbx results humaneval --json > results.jsonl`,
		Long: "Print the results that a batch has so far, in input order." + batchHelp,
		Args: arguments(1, 2),
		RunE: a.withBatch(func(ctx context.Context, c *client.Client, batch *jobs.Batch, job string) error {
			a.warnIfUnfinished(batch)
			if asJSON {
				return writeResults(ctx, c, batch, job, os.Stdout)
			}
			t := newTable(os.Stdout)
			t.row("JOB", "STATUS", "SCORE", "EXIT", "TIME", "MESSAGE")
			err := c.Results(ctx, batch.ID, job, func(r *jobs.Result) error {
				took := span(time.Duration(r.DurationMS * float64(time.Millisecond)))
				t.row(clip(display.JobName(r), 60), string(r.Status), optional(r.Score), optional(r.ExitCode), took, clip(display.Explanation(r), 140))
				return t.err
			})
			if err != nil {
				return err
			}
			return t.flush()
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per job and sample")
	return command
}

func (a *app) warnIfUnfinished(batch *jobs.Batch) {
	if !batch.Finished() {
		a.warn(fmt.Sprintf("batch %s is unfinished: %d of %s done", batch.ID, batch.Done(), plural(batch.Total, "job")))
	}
}

func optional[T any](value *T) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value)
}

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	var sample int
	command := &cobra.Command{
		Use:   "logs BATCH JOB",
		Short: "Print a job's output",
		Example: `  sbx logs humaneval 17
  sbx logs humaneval 17 --follow`,
		Long: "Print a job's stdout and stderr, byte for byte, each to the stream of that name. JOB is its id." + batchHelp,
		Args: arguments(2, 2),
	}
	command.RunE = a.withBatch(func(ctx context.Context, c *client.Client, batch *jobs.Batch, job string) error {
		ids, err := c.JobIDs(ctx, batch.ID, job)
		if err != nil {
			return err
		}
		if !command.Flags().Changed("sample") {
			sample = slices.Min(slices.Collect(maps.Keys(ids)))
		}
		if ids[sample] == "" {
			return input.WithHint(fmt.Errorf("job %q has no sample %d", job, sample), "it has "+plural(len(ids), "sample")+", counted from 0")
		}
		if follow {
			c.Patience = client.Forever
			if i := slices.IndexFunc(batch.Waiting, func(w jobs.Wait) bool { return w.NoWorker }); i >= 0 {
				report("warning: ", describeWait(batch.Waiting[i]), batch.Waiting[i].Hint)
			}
		}
		_, err = c.Logs(ctx, ids[sample], client.LogOptions{
			Stdout: os.Stdout, Stderr: os.Stderr, Follow: follow,
			Restarted: func() { say("\n[sandbox] the job started again") },
		})
		return err
	})
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the job ends")
	command.Flags().IntVar(&sample, "sample", 0, "which `sample` of the job, counted from 0")
	return command
}
