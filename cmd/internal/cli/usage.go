package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/internal/input"
	"sbx/jobs"
)

// retried is the source of what was spent on results that a retry has replaced.
const retried jobs.Source = "retried"

// A usageLine is one row of sbx usage. Those of a batch add up to its spend.
type usageLine struct {
	Batch  string `json:"batch"`
	ID     string `json:"id,omitempty"`
	Sample *int   `json:"sample,omitempty"`
	JobID  string `json:"job_id,omitempty"`
	jobs.Charge
}

func (a *app) usageCommand() *cobra.Command {
	var asJSON bool
	var by string
	command := &cobra.Command{
		Use:   "usage [BATCH]",
		Short: "Show tokens and cost, by batch, model or job",
		Example: `  sbx usage
  sbx usage humaneval --by model`,
		Long: "Show the tokens and cost of each batch, or those of one batch by model or by job." + batchHelp,
		Args: arguments(0, 1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			by = cmp.Or(strings.ToLower(by), []string{"batch", "model"}[len(args)])
			if !slices.Contains([]string{"batch", "model", "job"}, by) {
				return exitWith(exitBadInput, input.WithHint(fmt.Errorf("--by %q is unknown", by), "use batch, model or job"))
			}
			return nil
		},
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			batches, err := batchesNamed(ctx, c, args)
			if err != nil {
				return err
			} else if by == "batch" {
				return printTotals(batches, asJSON)
			}
			var lines []usageLine
			for _, batch := range batches {
				more, err := usageOf(ctx, c, batch, by)
				if err != nil {
					return err
				}
				lines = append(lines, more...)
			}
			if asJSON {
				return printLines(lines)
			}
			return printUsage(lines, by)
		}),
	}
	command.Flags().StringVar(&by, "by", "", "one row for each `batch|model|job` (default: model for one batch, else batch)")
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per row")
	return command
}

func batchesNamed(ctx context.Context, c *client.Client, names []string) ([]*jobs.Batch, error) {
	if len(names) == 0 {
		return c.Batches(ctx)
	}
	batch, err := c.Batch(ctx, names[0])
	if err != nil {
		return nil, err
	}
	return []*jobs.Batch{batch}, nil
}

func printTotals(batches []*jobs.Batch, asJSON bool) error {
	type line struct {
		Batch string `json:"batch"`
		Name  string `json:"name"`
		jobs.Spend
	}
	var lines []line
	var total jobs.Spend
	for _, batch := range batches {
		lines, total = append(lines, line{batch.ID, batch.Name, batch.Spend}), total.Plus(batch.Spend)
	}
	if asJSON {
		return printLines(lines)
	}
	t := newTable(os.Stdout)
	t.row("BATCH", "NAME", "TOKENS", "COST")
	for _, l := range append(lines, line{Batch: "total", Spend: total}) {
		t.row(l.Batch, clip(l.Name, 40), fmt.Sprint(l.Tokens), l.CostUSD.String())
	}
	return t.flush()
}

// usageOf adds a batch's results up.
func usageOf(ctx context.Context, c *client.Client, batch *jobs.Batch, by string) (lines []usageLine, _ error) {
	var bill jobs.Bill
	err := c.Results(ctx, batch.ID, "", func(r *jobs.Result) error {
		if bill = bill.Plus(r.Charges...); by == "job" {
			line := usageLine{Batch: batch.ID, ID: r.ID, Sample: &r.Sample, JobID: r.JobID}
			for _, charge := range r.Charges {
				line.Charge = line.Plus(charge)
			}
			lines = append(lines, line)
		}
		return nil
	})
	rest := jobs.Charge{Source: retried, Spend: batch.Less(bill.Total())}
	if !batch.Finished() {
		rest.Source = "unfinished"
	}
	if by == "model" {
		slices.SortStableFunc(bill, func(a, b jobs.Charge) int { return cmp.Compare(b.CostUSD, a.CostUSD) })
		for _, charge := range bill {
			lines = append(lines, usageLine{Batch: batch.ID, Charge: charge})
		}
	}
	if rest.Spend != (jobs.Spend{}) {
		lines = append(lines, usageLine{Batch: batch.ID, Charge: rest})
	}
	return lines, err
}

func printUsage(lines []usageLine, by string) error {
	t := newTable(os.Stdout)
	row := func(batch, name, detail string, c jobs.Charge) {
		t.row(batch, clip(name, 60), detail, fmt.Sprint(c.Calls), fmt.Sprint(c.InputTokens), fmt.Sprint(c.CacheReadTokens), fmt.Sprint(c.OutputTokens), fmt.Sprint(c.Tokens), c.CostUSD.String())
	}
	t.row("BATCH", strings.ToUpper(by), map[string]string{"model": "SOURCE", "job": "SAMPLE"}[by], "CALLS", "INPUT", "CACHED", "OUTPUT", "TOKENS", "COST")
	var total jobs.Charge
	for _, line := range lines {
		if total = total.Plus(line.Charge); line.Sample != nil {
			row(line.Batch, line.ID, fmt.Sprint(*line.Sample), line.Charge)
		} else {
			row(line.Batch, cmp.Or(strings.Trim(line.Provider+"/"+line.Model, "/"), "-"), string(line.Source)+map[bool]string{true: " (grader)"}[line.Grader], line.Charge)
		}
	}
	row("total", "", "", total)
	return t.flush()
}
