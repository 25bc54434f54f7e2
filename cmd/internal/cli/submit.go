package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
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
	env     map[string]string // what its jobs may inherit
}

func (a *app) submitCommand() *cobra.Command {
	s := &submission{app: a, env: map[string]string{}}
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
		batch, resumed, err := member.Client.Submit(ctx, client.Submission{
			Settings: bundle.Settings, Content: bundle, Key: bundle.Key, New: s.newRun, Env: s.env,
		})
		if refusal := (*client.Error)(nil); errors.As(err, &refusal) && refusal.StatusCode < 500 {
			return exitWith(exitBadInput, err)
		} else if err != nil {
			return err
		}
		if resumed {
			say("resuming batch %s (%s): %d of %s done", batch.ID, plain(batch.Name), batch.Done(), plural(batch.Total, "job"))
		} else {
			say("batch %s (%s): %s", batch.ID, plain(batch.Name), plural(batch.Total, "job"))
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
	env := environment()
	maps.DeleteFunc(env, func(name, _ string) bool { return capability.MachineBound(name) })
	options.Admit = func(c *capability.Capability) error {
		maps.Copy(s.env, c.Inherit(env)) // only what some job may have is stored
		return s.machine.Admit(ctx, c)
	}
	if isCommand {
		return batchfile.Command(args, options)
	}
	return batchfile.Load(args[0], options)
}

// see sees a stored batch to its end, and reports on it.
func (s *submission) see(ctx context.Context, member *embedded.Member, batch *jobs.Batch) error {
	start := time.Now()
	batch, err := s.work(ctx, member, batch)
	if err != nil {
		if errors.As(context.Cause(ctx), new(interruption)) {
			say("stopped; finished jobs keep their results, and those that were running will run again")
		}
		say("to resume: %s", shellWords(withoutNew(os.Args)...))
		return err
	}
	if s.results != "" {
		if err := writeResultsFile(ctx, member.Client, batch.ID, s.results); err != nil {
			return input.WithHint(err, "the results are stored; get them with: "+s.again("results", batch.ID, "--json"))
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

// work runs a worker for the batch, and shows progress, until the batch has finished.
func (s *submission) work(ctx context.Context, member *embedded.Member, batch *jobs.Batch) (*jobs.Batch, error) {
	q, err := member.Connect()
	if err != nil {
		return nil, err
	}
	defer q.Close()
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	config := worker.Config{Queue: q, Batch: batch.ID, Tiers: s.machine.Tiers, Slots: s.slots, Log: s.log}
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

// withoutNew removes --new from a command line, but not from the job's command.
func withoutNew(args []string) []string {
	end := slices.Index(args, "--")
	if end < 0 {
		end = len(args)
	}
	own := slices.DeleteFunc(slices.Clone(args[:end]), func(arg string) bool { return arg == "--new" || arg == "--new=true" })
	return append(own, args[end:]...)
}

// again returns another sbx command for the same data directory.
func (a *app) again(args ...string) string {
	words := []string{os.Args[0]}
	if a.dataDir != os.Getenv("SBX_DATA_DIR") {
		words = append(words, "--data-dir", a.dataDir)
	}
	return shellWords(append(words, args...)...)
}
