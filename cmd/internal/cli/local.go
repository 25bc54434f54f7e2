package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/client"
	"sbx/internal/input"
	"sbx/jobs"
)

func (a *app) localCommand() *cobra.Command {
	var operator operatorFlags
	var home string
	command := &cobra.Command{
		Use:   "local",
		Short: "Find or start sbx on this machine, for a program",
		Long: `Print, as JSON, the unix socket on which a program finds the API. If no server owns the data
directory, start a worker in the background first. That ends when it has been idle for 30
seconds (SBX_LINGER), unless a program holds a shared flock on the file that is printed too.
The Go library and sbx create do this by themselves.`,
		Example: `  curl --unix-socket "$(sbx local | jq -r .socket)" http://sbx/v1/sandboxes`,
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if home != "" {
				return a.workInBackground(command.Context(), &operator, home)
			}
			found, release, err := a.findLocal(command.Context(), &operator)
			if err != nil {
				return err
			}
			defer release()
			return jsonLines(os.Stdout).Encode(found)
		},
	}
	operator.register(command)
	command.Flags().StringVar(&home, "background", "", "be the worker of this `name`")
	_ = command.Flags().MarkHidden("background")
	command.AddCommand(a.localRequestCommand(), a.localSubmitCommand())
	return command
}

func (a *app) localRequestCommand() *cobra.Command {
	c := &creation{app: a}
	var stdin bool
	command := &cobra.Command{
		Use:   "request",
		Short: "Turn this machine's files into the API's request for a sandbox",
		Long: `Print, as JSON, the body with which a program creates the sandbox that sbx create would. An
image on disk is sent to the server, and no sandbox is made.`,
		Example: `  sbx local request --config capability.yaml`,
		Args:    arguments(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return c.printRequest(command.Context(), stdin) },
	}
	c.capabilityFlags.register(command)
	c.operator.register(command)
	command.Flags().StringVar(&c.from, "from", "", "start from the `checkpoint`, whose capability then lies under the others")
	command.Flags().BoolVar(&stdin, "stdin", false, "read a capability from stdin, in place of --config; its paths start at the current folder")
	command.MarkFlagsMutuallyExclusive("stdin", "config")
	return command
}

func (c *creation) printRequest(ctx context.Context, stdin bool) error {
	c.idle = spanFlag(jobs.DefaultIdle)
	o, err := c.options(ctx)
	if err == nil && stdin {
		o.Capability, err = c.withStdin(o.Capability)
	}
	if err != nil {
		return exitWith(exitBadInput, err)
	}
	return c.connected(ctx, o, func(api *client.Client, o client.SandboxOptions) error {
		request, err := api.SandboxRequest(ctx, o)
		if err != nil {
			return err
		}
		return jsonLines(os.Stdout).Encode(request)
	})
}

// withStdin lays the capability on stdin over another, and the flags over both.
func (c *creation) withStdin(under *capability.Capability) (*capability.Capability, error) {
	v, err := input.Parse("capability", "capability", os.Stdin)
	if err != nil {
		return nil, err
	}
	if under, err = under.Merge(v); err != nil {
		return nil, err
	}
	return c.over(under)
}

func (a *app) localSubmitCommand() *cobra.Command {
	s := &submission{runner: runner{app: a, detach: true}, inherited: map[string]string{}}
	command := &cobra.Command{
		Use:   "submit FILE",
		Short: "Submit a batch file for a program, and print the batch's id",
		Long: `As sbx submit --detach, but with no server the batch goes to a worker in the background. That
allows a mount or a weak tier only by the operator's flags.`,
		Example: `  sbx local submit batch.yaml`,
		Args:    arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withHome(command.Context(), &s.operator, capability.Default(), func(c *client.Client) error {
				s.fleet = c
				return s.submit(command.Context(), args, false)
			})
		},
	}
	s.registerBatchFlags(command)
	s.operator.register(command)
	return command
}
