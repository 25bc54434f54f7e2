package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sbx/client"
	"sbx/cmd/internal/embedded"
	"sbx/cmd/internal/machine"
	"sbx/internal/input"
	"sbx/internal/worker"
	"sbx/jobs"
)

// refresh is how often the progress of a batch is read.
const refresh = 200 * time.Millisecond

// A runner sees a batch to its end, for submit and retry: on a server's fleet, or
// with a worker of its own.
type runner struct {
	*app
	operator operatorFlags
	sync     syncFlag
	results  string
	detach   bool

	// Either fleet is set, or the other two are.
	fleet   *client.Client
	machine *machine.Machine
	outfit  *outfit
}

func (r *runner) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&r.results, "results", "", "write one JSON line per job to this `file`, or to stdout for -")
	flags.BoolVar(&r.detach, "detach", false, "print the batch's id, and leave it to the server's workers")
	r.operator.register(command)
	r.sync.register(r.operator.set, embeddedSync)
	flags.AddFlagSet(r.operator.set)
}

func (r *runner) local() bool { return r.fleet == nil }

// prepare finds the server, or else opens this machine, for the length of a call.
func (r *runner) prepare(call func() error) error {
	fleet, done, err := r.findServer()
	if err != nil {
		return exitWith(exitBadInput, err)
	}
	if r.fleet = fleet; fleet != nil {
		defer done()
	}
	switch {
	case r.detach && r.results != "":
		err = input.WithHint(errors.New("--detach does not wait for the results that --results would write"), "get them later with sbx results BATCH --json")
	case r.local() && r.detach:
		err = input.WithHint(errors.New("--detach needs a running server"), "start sbx serve first, or name one with --token")
	case r.local():
		r.outfit, err = r.operator.outfit()
	default:
		err = r.operator.notForServer()
	}
	if err != nil {
		return exitWith(exitBadInput, err)
	}
	if !r.local() {
		return exitWith(exitBroken, call())
	}
	return exitWith(exitBroken, r.withMachine(r.outfit.machineFlags, func(m *machine.Machine) error {
		r.machine = m
		return call()
	}))
}

// run calls begin for the batch, and sees that to its end.
func (r *runner) run(ctx context.Context, begin func(context.Context, *client.Client) (*jobs.Batch, error)) error {
	see := func(ctx context.Context, c *client.Client, member *embedded.Member) error {
		batch, err := begin(ctx, c)
		if err != nil {
			return err
		} else if r.detach {
			_, err := fmt.Println(batch.ID)
			return err
		}
		return r.see(ctx, c, member, batch)
	}
	if !r.local() {
		return see(ctx, r.fleet, nil)
	}
	return r.withMember(ctx, r.sync.Sync, func(ctx context.Context, member *embedded.Member) error { return see(ctx, member.Client, member) })
}

func (r *runner) warnIfPathChanged(batch *jobs.Batch) {
	if r.local() && batch.Local && batch.Path != r.machine.View.Path {
		r.warn("PATH has changed, so the remaining jobs may get other programs; it was " + batch.Path)
	}
}

// see waits for a stored batch, and reports on it. member is nil with a server.
func (r *runner) see(ctx context.Context, c *client.Client, member *embedded.Member, batch *jobs.Batch) error {
	start, id := time.Now(), batch.ID
	var err error
	if r.local() {
		batch, err = r.work(ctx, member, batch)
	} else {
		c.Patience = client.Forever // the batch is safe, and a night is long
		batch, err = watch(ctx, c, batch)
	}
	if err == nil && r.results != "" {
		if err = writeResultsFile(ctx, c, batch, r.results); err != nil {
			err = fmt.Errorf("write the results: %w", err)
		}
	}
	if err != nil {
		r.sayHowToGoOn(ctx, c, id)
		return err
	}
	out := os.Stdout
	if isStdout(r.results) {
		out = os.Stderr
	}
	if err := r.summarize(ctx, c, batch, time.Since(start), out); err != nil {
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
func (r *runner) sayHowToGoOn(ctx context.Context, c *client.Client, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	batch, err := c.Batch(ctx, id)
	switch {
	case errors.As(err, new(*client.Error)): // removed, or the token was revoked
		return
	case err == nil && batch.Finished():
		say("every job has its result; to get them: %s", r.again("results", id, "--json"))
		return
	case !r.local():
		say("the batch goes on without this command\nto look: %s\nfor its results: %s\nto stop it: %s", r.again("status", id), r.again("results", id, "--json"), r.again("cancel", id))
		return
	case err == nil:
		say("stopped with %d of %s done; any that were running will run again", batch.Done(), plural(batch.Total, "job"))
	}
	say("to resume: %s", shellWords(append([]string{programName()}, withoutNew(os.Args[1:])...)...))
}

// work runs a worker for the batch until that has finished.
func (r *runner) work(ctx context.Context, member *embedded.Member, batch *jobs.Batch) (*jobs.Batch, error) {
	config := r.workerConfig(r.outfit, r.machine)
	var err error
	if config.Queue, err = member.Connect(); err != nil {
		return nil, err
	}
	defer config.Queue.Close()
	config.Batch, r.outfit.ownJobs = batch.ID, batch.Local
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	group.Go(func() error { return worker.Run(working, config) })
	group.Go(func() (err error) {
		defer stop()
		batch, err = watch(ctx, member.Client, batch)
		return err
	})
	err = group.Wait()
	return batch, err
}

// watch shows a batch's progress until it has finished.
func watch(ctx context.Context, c *client.Client, batch *jobs.Batch) (_ *jobs.Batch, err error) {
	display := newProgress(batch)
	defer display.close()
	if waiting := c.Waiting; waiting != nil {
		defer func() { c.Waiting = waiting }()
		c.Waiting = func(err error) { display.note("warning: "+err.Error()+"; still trying", "") }
	}
	for !batch.Finished() {
		if batch, err = c.Wait(ctx, batch.ID, refresh); err != nil {
			return nil, err
		}
		display.update(batch)
	}
	return batch, nil
}
