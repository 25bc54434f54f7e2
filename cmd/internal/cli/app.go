package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/telemetry"
)

// app is what all commands share.
type app struct {
	dataDir, server, token string
	log                    *slog.Logger
	exporters              *telemetry.Exporters // nil for a command that only asks
	parsed                 bool                 // the command line was in order
	warned                 map[string]bool
}

// logLevel is the annotation by which a command names its default level.
const logLevel = "log level"

func (a *app) prepare(command *cobra.Command) (err error) {
	if a.log, err = telemetry.NewLogger(os.Stderr, cmp.Or(os.Getenv("SBX_LOG"), command.Annotations[logLevel])); err != nil {
		return fmt.Errorf("SBX_LOG: %w", err)
	}
	for _, name := range []string{"server", "token", "tier", "image", "runtime", "kernel", "config", "from", "name", "user", "tools"} {
		if flag := command.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" { // an unset shell variable must not mean the default
			return fmt.Errorf("--%s is empty", name)
		}
	}
	// Not as the flags' defaults, which --help would print.
	a.server, a.token = cmp.Or(a.server, os.Getenv("SBX_SERVER")), cmp.Or(a.token, os.Getenv("SBX_TOKEN"))
	if role := command.Name(); slices.Contains([]string{"run", "submit", "retry", "serve", "scheduler", "worker", "local"}, role) && command.Parent() == command.Root() {
		config := telemetry.Config{Role: role, Version: version, Scraped: role == "serve" || role == "scheduler", Log: a.log}
		if a.exporters, err = telemetry.Export(command.Context(), config); err != nil {
			return err
		}
	}
	a.parsed, a.warned = true, map[string]bool{}
	return nil
}

// warn prints a warning, once.
func (a *app) warn(text string) {
	if !a.warned[text] {
		a.warned[text] = true
		report("warning: ", text, "")
	}
}

func (a *app) dataDirectory() (string, error) {
	dir := cmp.Or(a.dataDir, defaultDataDir())
	if dir == "" {
		return "", unusableDataDir(errors.New("there is no home folder to keep it in"))
	}
	return filepath.Abs(dir)
}

func unusableDataDir(cause error) error {
	return input.WithHint(fmt.Errorf("cannot use the data directory: %w", cause),
		cmp.Or(input.HintOf(cause), "name one that you can write with --data-dir or SBX_DATA_DIR"))
}

// defaultDataDir returns the folder of sbx in the user's state directory, or "".
func defaultDataDir() string {
	state := os.Getenv("XDG_STATE_HOME")
	home, _ := os.UserHomeDir()
	switch {
	case filepath.IsAbs(state):
	case runtime.GOOS == "windows":
		state = os.Getenv("LocalAppData")
	case home == "":
		state = ""
	case runtime.GOOS == "darwin":
		state = filepath.Join(home, "Library", "Application Support")
	default:
		state = filepath.Join(home, ".local", "state")
	}
	if state == "" {
		return ""
	}
	return filepath.Join(state, "sbx")
}

// capabilityFlags choose the capability of a command's jobs.
type capabilityFlags struct{ config, tier, image string }

func (f *capabilityFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.config, "config", "", "capability `file`")
	command.Flags().StringVar(&f.tier, "tier", "", "isolation `tier`, over any that a file names: firecracker, gvisor, container, seccomp, landlock, process, hyperlight, azure or auto")
	command.Flags().StringVar(&f.image, "image", "", "OCI `image`, over any that a file names: a registry's reference, or the path of a layout or docker save archive")
}

// flagError says which flag an error is about.
func flagError(flag string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// parseTier returns the tier that --tier names, if any.
func (f *capabilityFlags) parseTier() (capability.Tier, error) {
	if f.tier == "" {
		return "", nil
	}
	tier, err := capability.ParseTier(f.tier)
	return tier, flagError("--tier", err)
}

// over returns a capability with the file and the flags laid over it.
func (f *capabilityFlags) over(c *capability.Capability) (*capability.Capability, error) {
	tier, err := f.parseTier()
	if err == nil && f.config != "" {
		c, err = c.MergeFile(f.config)
	}
	if err != nil {
		return nil, err
	}
	if tier != "" {
		c = c.WithTier(tier)
	}
	if f.image != "" {
		c, err = c.WithImage(f.image)
	}
	return c, flagError("--image", err)
}

// pairs reads a list of NAME=value. A bare name takes its value from fallback.
func pairs(flag string, list []string, fallback map[string]string) (map[string]string, error) {
	values := map[string]string{}
	for _, item := range list {
		name, value, ok := strings.Cut(item, "=")
		if !ok {
			value, ok = fallback[name]
		}
		if !ok && fallback != nil && name != "" {
			return nil, input.WithHint(fmt.Errorf("%s %q: no such variable is set here", flag, item), "write "+flag+" NAME=value")
		} else if !ok || name == "" {
			return nil, input.WithHint(fmt.Errorf("%s %q has no name or no value", flag, item), "write "+flag+" NAME=value")
		}
		values[name] = value
	}
	return values, nil
}

func environment() map[string]string {
	env := map[string]string{}
	for _, item := range os.Environ() {
		if name, value, ok := strings.Cut(item, "="); ok {
			env[name] = value
		}
	}
	return env
}
