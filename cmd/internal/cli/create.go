package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/client"
	"sbx/internal/decide"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

const sandboxHelp = "\n\nID is a sandbox's id, a unique prefix of one, or its name."

// A creation is one use of sbx create.
type creation struct {
	*app
	capabilityFlags
	operator              operatorFlags
	name, from            string
	env, context, require []string
	idle                  spanFlag
}

func (a *app) createCommand() *cobra.Command {
	c := &creation{app: a}
	command := &cobra.Command{
		Use:   "create",
		Short: "Make a sandbox that lasts between commands, and print its id",
		Long: `Make a sandbox that lasts between commands, and print its id. It is on the fleet if a server is
named or owns the data directory. Otherwise a worker starts in the background, and ends when
it is idle.`,
		Example: `  id=$(sbx create --config capability.yaml)
  sbx create --name dev --image python:3.12-slim --idle 2h
  sbx create --from after-install`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error { return c.create(command.Context()) },
	}
	c.register(command)
	command.Flags().StringVar(&c.from, "from", "", "start from the `checkpoint`, whose capability then lies under --config")
	return command
}

func (c *creation) register(command *cobra.Command) {
	c.capabilityFlags.register(command)
	c.operator.register(command)
	flags := command.Flags()
	flags.StringVar(&c.name, "name", "", "a `name` that can stand for its id")
	flags.StringArrayVarP(&c.env, "env", "e", nil, "set `NAME=value` for every command, or pass on NAME; may be repeated")
	flags.StringArrayVar(&c.context, "context", nil, contextUsage)
	flags.StringArrayVar(&c.require, "require", nil, "use only a worker with the label `KEY=VALUE`, or KEY; may be repeated")
	c.idle = spanFlag(jobs.DefaultIdle)
	flags.Var(&c.idle, "idle", "let it expire after this `time` without use, such as 90s or 2h")
}

func (c *creation) options(ctx context.Context) (o client.SandboxOptions, err error) {
	o = client.SandboxOptions{Name: c.name, From: c.from, Idle: time.Duration(c.idle), Requires: map[string]string{}, Capability: capability.Default()}
	if c.from != "" {
		err := c.withClient(ctx, func(ctx context.Context, api *client.Client) error {
			saved, err := api.Checkpoint(ctx, c.from)
			if err == nil {
				o.Capability = saved.Capability.WithTier(saved.Capability.Tier)
			}
			return err
		})
		if err != nil {
			return o, err
		}
	}
	for _, label := range c.require {
		key, value, _ := strings.Cut(label, "=")
		o.Requires[key] = value
	}
	var badEnv, badContext error
	o.Env, badEnv = pairs("--env", c.env, environment())
	o.Context, badContext = contextOf(c.context)
	if o.Capability, err = c.over(o.Capability); err == nil {
		err = cmp.Or(badEnv, badContext, decide.Refusal(o.Capability), (&jobspec.Sandbox{Name: o.Name, Env: o.Env, Requires: o.Requires, Capability: o.Capability}).Validate())
	}
	if c.idle == 0 {
		err = cmp.Or(err, errors.New("--idle is 0, so the sandbox would end at once"))
	}
	return o, exitWith(exitBadInput, err)
}

func (c *creation) create(ctx context.Context) error {
	o, err := c.options(ctx)
	if err != nil {
		return err
	}
	return c.connected(ctx, o, func(api *client.Client, o client.SandboxOptions) error {
		sandbox, err := api.CreateSandbox(ctx, o)
		if err != nil {
			return err
		}
		_, err = fmt.Println(sandbox.ID)
		return err
	})
}

// connected calls use with a client, and the options as its worker can take them.
func (c *creation) connected(ctx context.Context, o client.SandboxOptions, use func(*client.Client, client.SandboxOptions) error) error {
	for _, warning := range o.Capability.Warnings() {
		c.warn(warning)
	}
	return c.withHome(ctx, &c.operator, o.Capability, func(api *client.Client) error {
		if api.Home() != "" && !o.Capability.Stated("sandbox_tier") && onlyLandlock(ctx, api) {
			c.warn("the seccomp tier does not work here; using the weaker landlock tier, see sbx doctor")
			o.Capability = o.Capability.WithTier(capability.TierLandlock)
		}
		return use(api, o)
	})
}

// onlyLandlock reports whether the worker in the background has fallen back to that tier.
func onlyLandlock(ctx context.Context, api *client.Client) bool {
	for ctx.Err() == nil {
		workers, err := api.Workers(ctx)
		if i := slices.IndexFunc(workers, func(w jobs.Worker) bool { return w.Home == api.Home() }); i >= 0 || err != nil {
			return i >= 0 && !slices.Contains(workers[i].Tiers, capability.TierSeccomp) && slices.Contains(workers[i].Tiers, capability.TierLandlock)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}
