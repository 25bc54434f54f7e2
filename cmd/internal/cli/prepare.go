package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/cmd/internal/machine"
	"sbx/internal/input"
	"sbx/internal/match"
	"sbx/internal/tiers"
	"sbx/internal/tiers/firecracker"
	"sbx/internal/worker"
)

// A preparation is one use of sbx prepare.
type preparation struct {
	firecracker.Options
	machineFlags
	image string
}

func (a *app) prepareCommand() *cobra.Command {
	p := preparation{Options: firecracker.Options{Step: func(text string) { say("%s", plain(text)) }}}
	command := &cobra.Command{
		Use:   "prepare firecracker",
		Short: "Make the kernel and root disk that the firecracker tier boots",
		Long: `Store a guest kernel and a root disk in the data directory, and boot them once. Jobs that
name no image run on that disk. It is a copy: run this again after you install programs.

The exit code is 1 if no guest came up.`,
		Example: `  sbx prepare firecracker
  sbx prepare firecracker --kernel ./vmlinux --image python:3.12-slim`,
		Args: arguments(1, 1), ValidArgs: []string{string(capability.TierFirecracker)},
		RunE: func(command *cobra.Command, args []string) error {
			c, badImage := capability.Default().WithImage(p.image)
			err := cmp.Or(p.checkCache(), flagError("--image", badImage))
			if !strings.EqualFold(args[0], string(capability.TierFirecracker)) {
				err = input.WithHint(errors.New("only the firecracker tier is prepared, got "+input.Quote(args[0])), "sbx doctor says what the others need")
			}
			if err != nil {
				return exitWith(exitBadInput, err)
			}
			return a.withMachine(p.machineFlags, func(m *machine.Machine) error {
				return withLocalImage(c, func(parts func(string) io.Reader) error { return p.run(command.Context(), m, c, parts) })
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&p.Kernel, "kernel", "", "kernel `file`, a vmlinux or vmlinuz (default: the distribution's, from /boot)")
	flags.StringVar(&p.Modules, "modules", "", "`folder` of that kernel's modules (default: its own in lib/modules)")
	flags.StringVar(&p.image, "image", "", "make the root of this `image` (default: this machine's system folders and toolchains)")
	p.registerCache(flags)
	return command
}

func (p *preparation) run(ctx context.Context, m *machine.Machine, c *capability.Capability, parts func(string) io.Reader) error {
	network, err := worker.NewNetwork(worker.NetworkConfig{})
	if err != nil {
		return err
	}
	own := &outfit{network: network, ownJobs: true}
	if images := own.images(m, func(reference string, bytes int64) { say("root: %s", describePull(reference, bytes)) }); images != nil && c.Image != "" {
		wanted := tiers.Wanted{Reference: c.Image, Digest: c.Image, Uploads: parts}
		if !match.ImageDigest(c.Image) {
			if wanted.Digest, err = images.Resolve(ctx, c.Image); err != nil {
				return err
			}
		}
		var release func()
		if p.Image, release, err = images.Open(ctx, wanted); err != nil {
			return err
		}
		defer release()
	}
	if err := firecracker.Prepare(ctx, m.Host, p.Options); err != nil {
		return err
	}
	say("booting a guest")
	health := m.Probe(ctx, capability.TierFirecracker)
	if !health.Usable {
		return input.WithHint(fmt.Errorf("the files are stored, but the firecracker tier does not work here: %s", health.Reason), health.Fix)
	}
	say("the firecracker tier is usable, and enforces with %s; start any running worker again", strings.Join(health.Enforcement, ", "))
	return nil
}
