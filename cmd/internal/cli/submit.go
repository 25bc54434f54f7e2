package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sbx/capability"
	"sbx/client"
	"sbx/cmd/internal/embedded"
	"sbx/cmd/internal/machine"
	"sbx/internal/input"
	"sbx/jobs"
	"sbx/jobs/batchfile"
	"sbx/worker"
)

// refresh is how often the progress of a batch is read.
const refresh = 200 * time.Millisecond

// A submission is one use of sbx submit.
type submission struct {
	*app
	workerFlags
	name, results  string
	set            []string
	limit          int
	dryRun, newRun bool

	machine *machine.Machine
}

func (a *app) submitCommand() *cobra.Command {
	s := &submission{app: a}
	command := &cobra.Command{
		Use:   "submit [flags] (FILE | -- COMMAND [ARG...])",
		Short: "Run a batch of jobs",
		Long: `Run a batch of jobs, each in a fresh sandbox, and print a summary. Submitting the same
content while its batch is unfinished resumes it.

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
			return exitWith(exitBroken, a.withMachine(func(m *machine.Machine) error {
				s.machine = m
				return s.submit(command.Context(), args, command.ArgsLenAtDash() == 0)
			}))
		},
	}
	s.register(command)
	flags := command.Flags()
	flags.StringVar(&s.results, "results", "", "write one JSON line per job to this `file`, or to stdout for -")
	flags.StringArrayVar(&s.set, "set", nil, "set the template field `NAME=value`; may be repeated")
	flags.StringVar(&s.name, "name", "", "the batch's `name`, over the file's")
	flags.IntVar(&s.limit, "limit", 0, "run only the first `N` jobs")
	flags.BoolVar(&s.dryRun, "dry-run", false, "check everything, print the jobs as JSON lines, and submit nothing")
	flags.BoolVar(&s.newRun, "new", false, "start a new run even if the same batch is unfinished")
	command.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("limit") && s.limit < 1 {
			return exitWith(exitBadInput, input.WithHint(fmt.Errorf("--limit is %d, so no job would run", s.limit), "give 1 or more"))
		}
		return nil
	}
	return command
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
	if err := checkResultsFile(s.results, bundle); err != nil {
		return exitWith(exitBadInput, err)
	}
	return s.withMember(ctx, func(ctx context.Context, member *embedded.Member) error {
		batch, err := s.store(ctx, member.Client, bundle)
		if err != nil {
			return err
		}
		return s.see(ctx, member, batch)
	})
}

func (s *submission) load(ctx context.Context, args []string, isCommand bool) (*batchfile.Bundle, error) {
	options := batchfile.Options{Capability: s.config, Name: s.name, Limit: s.limit}
	var err error
	if options.Tier, err = s.check(); err != nil {
		return nil, err
	}
	if options.Set, err = pairs("--set", s.set, nil); err != nil {
		return nil, err
	}
	options.Admit = func(c *capability.Capability) error { return s.machine.Admit(ctx, c) }
	if isCommand {
		return batchfile.Command(args, options)
	}
	return batchfile.Load(args[0], options)
}

// store submits or resumes the batch, and says which.
func (s *submission) store(ctx context.Context, c *client.Client, bundle *batchfile.Bundle) (*jobs.Batch, error) {
	namesake, _ := c.Batch(ctx, bundle.Settings.Name) // there need not be one
	path := s.machine.View.Path
	batch, resumed, err := c.Submit(ctx, client.Submission{Settings: bundle.Settings, Content: bundle, Key: bundle.Key, New: s.newRun, Path: path})
	if refusal := (*client.Error)(nil); errors.As(err, &refusal) && refusal.StatusCode < 500 {
		return nil, exitWith(exitBadInput, err)
	} else if err != nil {
		return nil, err
	}
	if resumed {
		say("resuming batch %s (%s): %d of %s done", batch.ID, plain(batch.Name), batch.Done(), plural(batch.Total, "job"))
		if batch.Path != path {
			s.warn("PATH has changed, so the remaining jobs may get other programs; it was " + batch.Path)
		}
		return batch, nil
	}
	say("batch %s (%s): %s", batch.ID, plain(batch.Name), plural(batch.Total, "job"))
	if !s.newRun && namesake != nil && namesake.Name == batch.Name && namesake.State == jobs.BatchQueued {
		s.warn(fmt.Sprintf("this is a new run: the unfinished batch %s has the same name but other content", namesake.ID))
	}
	return batch, nil
}

// see sees a stored batch to its end, and reports on it.
func (s *submission) see(ctx context.Context, member *embedded.Member, batch *jobs.Batch) error {
	start := time.Now()
	finished, err := s.work(ctx, member, batch)
	if err != nil {
		s.sayHowToGoOn(ctx, member.Client, batch.ID)
		return err
	}
	if batch = finished; s.results != "" {
		if err := writeResultsFile(ctx, member.Client, batch.ID, s.results); err != nil {
			s.sayHowToGoOn(ctx, member.Client, batch.ID)
			return fmt.Errorf("write the results: %w", err)
		}
	}
	out := os.Stdout
	if isStdout(s.results) {
		out = os.Stderr
	}
	if err := s.summarize(ctx, member.Client, batch, time.Since(start), out); err != nil {
		return err
	}
	switch {
	case batch.Counts[jobs.Error] > 0:
		return exitQuietly(exitBroken)
	case batch.Counts[jobs.Completed] < batch.Total:
		return exitQuietly(exitFailure)
	}
	return nil
}

// sayHowToGoOn follows an early end. For a batch that has finished meanwhile,
// the same command would run every job again.
func (s *submission) sayHowToGoOn(ctx context.Context, c *client.Client, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if batch, err := c.Batch(ctx, id); err == nil && batch.Finished() {
		say("every job has its result; to get them: %s", s.again("results", id, "--json"))
		return
	} else if err == nil {
		say("stopped with %d of %s done; any that were running will run again", batch.Done(), plural(batch.Total, "job"))
	}
	say("to resume: %s", shellWords(append([]string{programName()}, withoutNew(os.Args[1:])...)...))
}

// work runs a worker for the batch, and shows progress, until the batch has finished.
func (s *submission) work(ctx context.Context, member *embedded.Member, batch *jobs.Batch) (*jobs.Batch, error) {
	q, err := member.Connect()
	if err != nil {
		return nil, err
	}
	defer q.Close()
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	config := worker.Config{Queue: q, Batch: batch.ID, Tiers: s.machine.Tiers, Slots: s.slots, CallerEnv: environment(), Log: s.log}
	maps.DeleteFunc(config.CallerEnv, func(name, _ string) bool { return capability.MachineBound(name) })
	group.Go(func() error { return worker.Run(working, config) })
	group.Go(func() (err error) {
		defer stop()
		display := newProgress(batch)
		defer display.close()
		for !batch.Finished() {
			if batch, err = member.Client.Wait(ctx, batch.ID, refresh); err != nil {
				return err
			}
			display.update(batch)
		}
		return nil
	})
	err = group.Wait()
	return batch, err
}
