package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/jobs"
)

func (a *app) inspectCommand() *cobra.Command {
	var id string
	command := &cobra.Command{
		Use:     "inspect ID",
		Short:   "Show a persistent sandbox, as JSON",
		Long:    "Show a persistent sandbox, as JSON: its status, what it has used and spent, and its capability." + sandboxHelp,
		Example: `  sbx inspect dev | jq .resource_usage`,
		Args: func(command *cobra.Command, args []string) error {
			if id != "" {
				return arguments(0, 0)(command, args)
			}
			return arguments(1, 1)(command, args)
		},
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			sandbox, err := c.Sandbox(cmp.Or(append(args, id)...)).Inspect(ctx)
			if err != nil {
				return err
			}
			encoder := jsonLines(os.Stdout)
			encoder.SetIndent("", "  ")
			return encoder.Encode(sandbox)
		}),
	}
	command.Flags().StringVar(&id, "sandbox-id", "", "the `id`, in place of the argument")
	command.Flags().Bool("json", true, "it is always JSON")
	_ = command.Flags().MarkHidden("json")
	return command
}

func (a *app) listCommand() *cobra.Command {
	var asJSON, quiet bool
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the persistent sandboxes",
		Long:    "List the persistent sandboxes, newest first. One that has expired, failed or was lost stays for a day, or until it is destroyed.",
		Example: `  sbx destroy $(sbx list -q)`,
		Args:    arguments(0, 0),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, _ []string) error {
			list, err := c.Sandboxes(ctx)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printLines(list)
			case len(list) == 0 && !quiet:
				say("no sandboxes; make one with sbx create")
				return nil
			}
			return listSandboxes(list, quiet)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per sandbox")
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the ids")
	return command
}

func listSandboxes(list []jobs.Sandbox, quiet bool) error {
	t := newTable(os.Stdout)
	if !quiet {
		t.row("SANDBOX", "NAME", "STATUS", "TIER", "EXECS", "SPENT", "CREATED", "EXPIRES", "WORKER")
	}
	for _, s := range list {
		expires := "-"
		if !s.ExpiresAt.IsZero() {
			expires = "in " + max(time.Until(s.ExpiresAt), 0).Round(time.Second).String()
		}
		execs, spent := fmt.Sprint(s.Execs), s.Usage.CostUSD.String()
		if s.Status == jobs.SandboxLost && s.Execs == 0 { // its figures went with its worker
			execs, spent = "?", "?"
		}
		if quiet {
			t.row(s.ID)
		} else {
			t.row(s.ID, cmp.Or(clip(s.Name, 40), "-"), string(s.Status), string(s.Tier), execs, spent, clock(s.CreatedAt), expires, s.Worker)
		}
	}
	return t.flush()
}

func (a *app) destroyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "destroy ID...",
		Short:   "Kill the processes of persistent sandboxes, and remove their files",
		Long:    "Kill the processes of persistent sandboxes, and remove their files. Their checkpoints stay." + sandboxHelp,
		Example: `  sbx destroy "$id"`,
		Args:    arguments(1, math.MaxInt),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) (failures error) {
			for _, id := range args {
				failures = errors.Join(failures, c.Sandbox(id).Destroy(ctx))
			}
			return failures
		}),
	}
}
