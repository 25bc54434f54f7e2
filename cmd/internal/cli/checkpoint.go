package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sbx/client"
	"sbx/internal/display"
	"sbx/internal/input"
)

func (a *app) checkpointCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "checkpoint (save | restore | list | rm)",
		Short: "Save the files of a persistent sandbox, and start again from them",
		Example: `  sbx checkpoint save "$id" after-install
  sbx checkpoint restore "$id" after-install`,
		Long: `Save the files of a persistent sandbox in the store. Any worker can start a sandbox from
them, and so can a job, with the key from.`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.saveCommand(), a.restoreCommand(), a.checkpointsCommand(), &cobra.Command{
		Use:     "rm NAME...",
		Short:   "Delete checkpoints",
		Example: `  sbx checkpoint rm after-install`,
		Args:    arguments(1, math.MaxInt),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) (failures error) {
			for _, name := range args {
				failures = errors.Join(failures, c.RemoveCheckpoint(ctx, name))
			}
			return failures
		}),
	})
	return command
}

func (a *app) saveCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:     "save ID NAME",
		Short:   "Save a sandbox's files under a name",
		Long:    "Save a sandbox's files, with its capability, under a name. Its processes run on, and are not saved." + sandboxHelp,
		Example: `  sbx checkpoint save "$id" after-install`,
		Args:    arguments(2, 2),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			saved, err := c.Sandbox(args[0]).Save(ctx, args[1], force)
			if err == nil {
				say("saved the checkpoint %s (%s)", saved.Name, display.Size(saved.Size))
			}
			return err
		}),
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "replace a checkpoint that has the name")
	return command
}

func (a *app) restoreCommand() *cobra.Command {
	creating := &creation{app: a}
	command := &cobra.Command{
		Use:   "restore [ID] NAME",
		Short: "Put a sandbox back to a checkpoint, or make a new one of it",
		Long: `With an ID, kill that sandbox's processes and put its files back. It keeps its capability and
what it has spent. Without, make a new sandbox on any worker, with the checkpoint's own
capability, as sbx create --from does. Either way, print the id.` + sandboxHelp,
		Example: `  sbx checkpoint restore "$id" after-install
  copy=$(sbx checkpoint restore after-install)`,
		Args: arguments(1, 2),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if creating.from = args[len(args)-1]; len(args) == 1 {
				return creating.create(command.Context())
			}
			command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					err = exitWith(exitBadInput, input.WithHint(fmt.Errorf("--%s is for a new sandbox", flag.Name), "leave out the ID to make one"))
				}
			})
			if err != nil {
				return err
			}
			return a.withClient(command.Context(), func(ctx context.Context, c *client.Client) error {
				sandbox := c.Sandbox(args[0])
				if err := sandbox.Restore(ctx, args[1]); err != nil {
					return err
				}
				now, err := sandbox.Inspect(ctx)
				if err == nil {
					_, err = fmt.Println(now.ID)
				}
				return err
			})
		},
	}
	creating.register(command)
	return command
}

func (a *app) checkpointsCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the checkpoints, newest first",
		Example: `  sbx checkpoint list --json`,
		Args:    arguments(0, 0),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, _ []string) error {
			list, err := c.Checkpoints(ctx)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printLines(list)
			case len(list) == 0:
				say("no checkpoints; make one with sbx checkpoint save")
				return nil
			}
			t := newTable(os.Stdout)
			t.row("CHECKPOINT", "SIZE", "SAVED", "SANDBOX", "TIER", "IMAGE", "CREATOR")
			for _, saved := range list {
				t.row(saved.Name, display.Size(saved.Size), clock(saved.CreatedAt), saved.Sandbox, string(saved.Capability.Tier), cmp.Or(saved.Capability.Image, "-"), cmp.Or(saved.Creator, "-"))
			}
			return t.flush()
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per checkpoint")
	return command
}
