package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/cmd/internal/machine"
)

const cgroupFix = "systemd-run --user --scope -p Delegate=yes sbx ..."

// diagnosis is the output of doctor.
type diagnosis struct {
	Tiers  []machine.Health `json:"tiers"`
	Limits struct {
		EnforcedBy string `json:"enforced_by"`
		Reason     string `json:"reason"`
		Fix        string `json:"fix"`
	} `json:"limits"`
	DataDir string `json:"data_dir"`
}

func (a *app) doctorCommand() *cobra.Command {
	var asJSON bool
	var f machineFlags
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Say which tiers work on this machine, and how to fix the others",
		Example: `  sbx doctor
  sbx doctor --json --runtime runc`,
		Long: "Run a test program in each tier, and say what it enforces or why it failed. The exit code is 1 if none works.",
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withMachine(f, func(m *machine.Machine) (err error) {
				d := diagnosis{Tiers: m.Survey(command.Context())}
				var why error
				if d.Limits.EnforcedBy, why = m.Limiter(); why != nil {
					d.Limits.Reason = "cgroups cannot be used: " + why.Error()
					if _, err := os.Stat("/run/systemd/system"); err == nil {
						d.Limits.Fix = cgroupFix
					}
				}
				if d.DataDir, err = a.dataDirectory(); err != nil {
					return err
				}
				if asJSON {
					err = jsonLines(os.Stdout).Encode(d)
				} else {
					_, err = os.Stdout.WriteString(d.String())
				}
				if err == nil && !slices.ContainsFunc(d.Tiers, func(h machine.Health) bool { return h.Usable }) {
					return exitQuietly(exitFailure)
				}
				return err
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	f.registerTiers(command.Flags())
	return command
}

func (d diagnosis) String() string {
	var b strings.Builder
	line := func(name, text, fix string) {
		fmt.Fprintf(&b, "%-12s %s\n", name, text)
		if fix != "" {
			fmt.Fprintf(&b, "%-12s fix: %s\n", "", fix)
		}
	}
	for _, h := range d.Tiers {
		text := paint(os.Stdout, false, "not usable") + ": " + plain(h.Reason)
		if h.Usable {
			text = paint(os.Stdout, true, "usable") + ", enforces with " + strings.Join(h.Enforcement, ", ")
		}
		if h.Usable && h.Tier == capability.TierProcess {
			text += "; no isolation"
		}
		line(string(h.Tier), text, h.Fix)
	}
	b.WriteString("\n")
	limits := d.Limits.EnforcedBy
	if d.Limits.Reason != "" {
		limits += ", which polls and may overshoot; " + plain(d.Limits.Reason)
	}
	line("limits", limits, d.Limits.Fix)
	line("data", plain(d.DataDir), "")
	return b.String()
}
