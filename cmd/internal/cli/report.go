package cli

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"sbx/client"
	reports "sbx/internal/report"
	"sbx/jobs"
)

type reportFlags struct {
	k, by, format string
	json          bool
	options       reports.Options
}

func (a *app) reportCommand() *cobra.Command {
	var f reportFlags
	command := &cobra.Command{
		Use:   "report BATCH [OTHER]",
		Short: "Show a batch's score, pass@k, cost and times, or compare two",
		Long: "Show a batch's mean score with its 95% interval, pass@k, cost and times. Jobs that have no score\n" +
			"are shown apart, and make the report partial. With OTHER, show what changed from BATCH to OTHER\n" +
			"on the tasks that both have scored." + batchHelp,
		Example: `  sbx report humaneval --k 1,10
  sbx report humaneval --by difficulty --format html > report.html
  sbx report before after`,
		Args: f.check,
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			err := a.printReport(ctx, c, args, f.options)
			if errors.Is(err, reports.ErrRefused) {
				return exitWith(exitBadInput, err)
			}
			return err
		}),
	}
	flags := command.Flags()
	flags.StringVar(&f.k, "k", "", "the `numbers` k of pass@k, with commas (default: 1, 10, 100 and the number of samples, where there are enough)")
	flags.StringVar(&f.by, "by", "", "also give the figures for each value of this `label`")
	flags.StringVar(&f.format, "format", "", "the `format`: text, json, csv, junit or html (default: text)")
	flags.BoolVar(&f.json, "json", false, "the same as --format json")
	return command
}

func (f *reportFlags) check(command *cobra.Command, args []string) (err error) {
	if err := arguments(1, 2)(command, args); err != nil {
		return err
	}
	format := reports.Text
	if f.json {
		format = reports.JSON
	}
	f.options, err = reports.ParseOptions(cmp.Or(f.format, string(format)), f.k, f.by, len(args) == 2)
	if err == nil && f.json && f.options.Format != format {
		return errors.New("give only one of --json and --format")
	}
	return err
}

// printReport adds the results up here rather than on the server, since their
// stream goes on where a connection broke.
func (a *app) printReport(ctx context.Context, c *client.Client, names []string, o reports.Options) error {
	var sources []reports.Source
	for _, name := range names {
		batch, err := c.Batch(ctx, name)
		if err != nil {
			return err
		}
		sources = append(sources, reports.Source{Batch: batch, Results: func(visit func(*jobs.Result) error) error {
			return c.Results(ctx, batch.ID, "", visit)
		}})
	}
	made, err := reports.Make(o, sources...)
	if err != nil {
		return err
	}
	if o.Format != reports.Text || !isTerminal(os.Stdout) { // else the reader has them at the top of the report
		for _, warning := range made.Warnings() {
			a.warn(warning)
		}
	}
	return made.Write(os.Stdout, o.Format)
}
