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

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Value.Type() == "string" && flag.Value.String() == "" { // an unset shell variable must not mean the default
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	if err != nil {
		return err
	}
	// Not as the flags' defaults, which --help would print.
	a.dataDir = cmp.Or(a.dataDir, os.Getenv("SBX_DATA_DIR"))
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
