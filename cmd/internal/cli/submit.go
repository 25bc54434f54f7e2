package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/trace"

	"sbx/capability"
	"sbx/client"
	"sbx/internal/decide"
	"sbx/internal/fit"
	"sbx/internal/input"
	"sbx/internal/telemetry"
	"sbx/jobs"
	"sbx/jobs/batchfile"
)

// A submission is one use of sbx submit.
type submission struct {
	runner
	capabilityFlags
	name           string
	set            []string
	limit          int
	dryRun, newRun bool

	// inherited is all that the jobs' read_env permissions draw from the caller.
	inherited map[string]string
}

func (a *app) submitCommand() *cobra.Command {
	s := &submission{runner: runner{app: a}, inherited: map[string]string{}}
	command := &cobra.Command{
		Use:   "submit [flags] (FILE | -- COMMAND [ARG...])",
		Short: "Run a batch of jobs",
		Long: `Run a batch of jobs, each in a fresh sandbox, and print a summary. Submitting the same
content while its batch is unfinished resumes it. The jobs run on the fleet if a server is
named or owns the data directory, and otherwise in this command.

The exit code is 0 if every job completed, 1 if some did not, 2 for bad input (nothing
was submitted), and 3 if sbx failed or some job ended as an error.`,
		Example: `  sbx submit batch.yaml --results results.jsonl
  sbx submit -- python3 -c 'print("hello")'`,
		Args: func(command *cobra.Command, args []string) error {
			if command.ArgsLenAtDash() == 0 && len(args) > 0 {
				return nil
			}
			return arguments(1, 1)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			return s.prepare(func() error { return s.submit(command.Context(), args, command.ArgsLenAtDash() == 0) })
		},
	}
	s.runner.register(command)
	s.registerBatchFlags(command)
	command.Flags().BoolVar(&s.dryRun, "dry-run", false, "check the batch, print its jobs as JSON lines, and submit nothing")
	return command
}

// registerBatchFlags adds those that say what the batch is.
func (s *submission) registerBatchFlags(command *cobra.Command) {
	s.capabilityFlags.register(command)
	flags := command.Flags()
	flags.StringArrayVar(&s.set, "set", nil, "set the template field `NAME=value`; may be repeated")
	flags.StringVar(&s.name, "name", "", "the batch's `name`, over the file's")
	flags.IntVar(&s.limit, "limit", 0, "run only the first `N` jobs")
	flags.BoolVar(&s.newRun, "new", false, "start a new run even if the same batch is unfinished")
	command.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("limit") && s.limit < 1 {
			return exitWith(exitBadInput, input.WithHint(fmt.Errorf("--limit is %d, so no job would run", s.limit), "give 1 or more"))
		}
		return nil
	}
}

func (s *submission) submit(ctx context.Context, args []string, isCommand bool) error {
	bundle, err := s.load(ctx, args, isCommand)
	if err != nil {
		return exitWith(exitBadInput, err)
	}
	defer bundle.Close()
	for _, warning := range bundle.Warnings {
		s.warn(warning)
	}
	if s.dryRun {
		_, err := io.Copy(os.Stdout, bundle.Jobs())
		return err
	}
	if err := checkResultsFile(s.results, bundle.Reads); err != nil {
		return exitWith(exitBadInput, err)
	}
	return s.run(ctx, func(ctx context.Context, c *client.Client) (*jobs.Batch, error) { return s.store(ctx, c, bundle) })
}

func (s *submission) load(ctx context.Context, args []string, isCommand bool) (*batchfile.Bundle, error) {
	options := batchfile.Options{Capability: s.config, Image: s.image, Name: s.name, Limit: s.limit}
	var err error
	if options.Tier, err = s.parseTier(); err != nil {
		return nil, err
	}
	if options.Set, err = pairs("--set", s.set, nil); err != nil {
		return nil, err
	}
	options.Admit = func(c *capability.Capability) error {
		maps.Copy(s.inherited, client.Inherited(c))
		return s.admit(ctx, c)
	}
	if s.local() {
		options.Check = func(job *jobs.Job) error { return s.lacking(s.outfit.check(s.machine, fit.Needs(job))) }
	}
	if isCommand {
		return batchfile.Command(args, options)
	}
	return batchfile.Load(args[0], options)
}

// admit refuses a capability that could not be honoured. Here the caller is the
// operator, unless the jobs go to a fleet.
func (s *submission) admit(ctx context.Context, c *capability.Capability) error {
	s.noteDefaults(c)
	if err := decide.Refusal(c); err != nil || !s.local() {
		return err
	}
	if err := s.outfit.allowMounts(c); err != nil {
		return s.lacking(err)
	}
	return s.lacking(s.machine.Admit(ctx, c, s.outfit.allowedPaths))
}

// lacking passes on an error that is about this machine. A dry run only warns of one,
// as its batch may be meant for another.
func (s *submission) lacking(err error) error {
	if err != nil && s.dryRun {
		s.warn("it would not run here: " + err.Error())
		return nil
	}
	return err
}

// noteDefaults says which limits of a job that calls a model were left as they are. They are low for that.
func (s *submission) noteDefaults(c *capability.Capability) {
	var defaults []string
	for _, limit := range []struct {
		key   string
		value any
	}{{"max_cost_usd", c.Limits.MaxCostUSD}, {"max_tokens", c.Limits.MaxTokens}, {"timeout_seconds", c.Limits.TimeoutSeconds}} {
		if !c.Stated("resource_limits." + limit.key) {
			defaults = append(defaults, fmt.Sprint(limit.key, " ", limit.value))
		}
	}
	if len(c.ModelProviders) > 0 && len(defaults) > 0 {
		s.warn("jobs that call a model run on default limits: " + strings.Join(defaults, ", ") + "; set your own under resource_limits")
	}
}

// store submits or resumes the batch, and says which.
func (s *submission) store(ctx context.Context, c *client.Client, bundle *batchfile.Bundle) (*jobs.Batch, error) {
	request := client.Submission{Settings: bundle.Settings, Content: bundle, Key: bundle.Key, New: s.newRun, Env: s.inherited, Local: s.local()}
	where := ", for the fleet"
	if s.local() {
		request.Path, where = s.machine.View.Path, ""
	} else if c.Home() != "" {
		where = ", for the worker in the background"
	}
	namesake, err := c.Batch(ctx, bundle.Settings.Name)
	if err != nil && !errors.As(err, new(*client.Error)) { // there need not be one
		return nil, err
	}
	start := time.Now()
	ctx, span := telemetry.Start(callersTrace(ctx), "submit batch", trace.WithSpanKind(trace.SpanKindClient))
	batch, resumed, err := c.Submit(ctx, request)
	if telemetry.End(span, err); err != nil {
		return nil, asBadInput(err)
	}
	if resumed {
		say("resuming batch %s (%s): %d of %s done", batch.ID, plain(batch.Name), batch.Done(), plural(batch.Total, "job"))
		s.warnIfPathChanged(batch)
		return batch, nil
	}
	traceJobs(ctx, batch, start)
	say("batch %s (%s): %s%s", batch.ID, plain(batch.Name), plural(batch.Total, "job"), where)
	if !s.newRun && namesake != nil && namesake.Name == batch.Name && (namesake.State == jobs.BatchQueued || !s.local() && !namesake.Finished()) {
		s.warn(fmt.Sprintf("this is a new run: the unfinished batch %s has the same name but other content", namesake.ID))
	}
	return batch, nil
}
