package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/client"
	"sbx/cmd/internal/embedded"
	"sbx/cmd/internal/machine"
	"sbx/internal/input"
	"sbx/telemetry"
	"sbx/tiers/host"
)

// app is what all commands share.
type app struct {
	dataDir string
	log     *slog.Logger
	parsed  bool // the command line was in order
	warned  map[string]bool
}

func (a *app) prepare() (err error) {
	if a.log, err = telemetry.NewLogger(os.Stderr, os.Getenv("SBX_LOG")); err != nil {
		return fmt.Errorf("SBX_LOG: %w", err)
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

// withMachine opens this machine's tiers for the length of a call.
func (a *app) withMachine(use func(*machine.Machine) error) error {
	dir, err := a.dataDirectory()
	if err != nil {
		return err
	}
	stayAwake()
	home, _ := os.UserHomeDir()
	m, err := machine.Open(host.Config{DataDir: dir, Hidden: []string{defaultDataDir()}, Path: os.Getenv("PATH"), Home: home}, a.warn)
	if err != nil {
		return unusableDataDir(err)
	}
	defer func() {
		if err := m.Close(); err != nil { // the outcome stands, and the next command sweeps
			a.warn("cannot clean up: " + err.Error())
		}
	}()
	return use(m)
}

// withMember joins the data directory for the length of a call.
func (a *app) withMember(ctx context.Context, use func(context.Context, *embedded.Member) error) error {
	dir, err := a.dataDirectory()
	if err != nil {
		return err
	}
	member, ctx, err := embedded.Join(ctx, dir, a.log)
	if err != nil {
		return unusableDataDir(err)
	}
	err = use(ctx, member)
	return cmp.Or(member.Close(), err) // a host's failure is the cause of any other
}

// withClient makes the body of a command that only calls the API.
func (a *app) withClient(use func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		return a.withMember(command.Context(), func(ctx context.Context, m *embedded.Member) error {
			suspendAside(m)
			return use(ctx, m.Client, args)
		})
	}
}

// workerFlags are the flags of each command that runs jobs.
type workerFlags struct {
	config, tier string
	slots        int
	allowTiers   []string
}

func (f *workerFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.config, "config", "", "capability `file`")
	flags.StringVar(&f.tier, "tier", "", "isolation `tier`, over any that a file names: seccomp, landlock, process or auto")
	flags.IntVar(&f.slots, "slots", runtime.NumCPU(), "run at most `N` jobs at once")
	flags.StringArrayVar(&f.allowTiers, "allow-tier", nil, "allow a weak `tier`; naming it in your own files or flags allows it too")
}

// check returns the tier that --tier names, if any.
func (f *workerFlags) check() (capability.Tier, error) {
	if f.slots < 1 {
		return "", input.WithHint(fmt.Errorf("--slots is %d, so no job could run", f.slots), "give 1 or more")
	}
	for _, name := range f.allowTiers {
		if _, err := capability.ParseTier(name); err != nil {
			return "", fmt.Errorf("--allow-tier: %w", err)
		}
	}
	if f.tier == "" {
		return "", nil
	}
	tier, err := capability.ParseTier(f.tier)
	if err != nil {
		return "", fmt.Errorf("--tier: %w", err)
	}
	return tier, nil
}

// pairs reads a list of NAME=value. A bare name takes its value from fallback.
func pairs(flag string, list []string, fallback map[string]string) (map[string]string, error) {
	values := map[string]string{}
	for _, item := range list {
		name, value, ok := strings.Cut(item, "=")
		if !ok {
			value, ok = fallback[name]
		}
		if !ok || name == "" {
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
