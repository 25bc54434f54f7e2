package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sbx/capability"
	"sbx/client"
	"sbx/cmd/internal/background"
	"sbx/cmd/internal/datadir"
	"sbx/cmd/internal/embedded"
	"sbx/internal/api"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/internal/worker"
	"sbx/jobs"
)

// usualLinger is how long a worker in the background stays once it has nothing to do.
const usualLinger = 30 * time.Second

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

// findLocal returns the server that owns the data directory, or else a worker in the background that has the flags.
func (a *app) findLocal(ctx context.Context, f *operatorFlags) (_ api.Local, release func(), _ error) {
	dir, err := a.dataDirectory()
	if err != nil {
		return api.Local{}, nil, err
	}
	if datadir.Held(dir, datadir.ServerLock) {
		return api.Local{Socket: datadir.SocketPath(dir, datadir.ServerAPI)}, func() {}, f.notForServer()
	}
	_, badLinger := linger()
	if _, err := f.outfit(); cmp.Or(err, badLinger) != nil {
		return api.Local{}, nil, exitWith(exitBadInput, cmp.Or(err, badLinger))
	}
	flags := f.spelledOut()
	w := background.Worker{DataDir: dir, Name: f.fingerprint(flags)}
	if release, err = w.Use(ctx, append([]string{"local", "--background", w.Name, "--data-dir", dir}, flags...)); err != nil {
		return api.Local{}, nil, err
	}
	return api.Local{Socket: datadir.SocketPath(dir, datadir.HostAPI), Home: w.Name, Lock: w.UsersLock()}, release, nil
}

// spelledOut returns the flags that were given, with absolute paths.
func (f *operatorFlags) spelledOut() (flags []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		var values []string
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		} else if flag.Changed {
			values = []string{flag.Value.String()}
		}
		for _, value := range values {
			mayBeName := slices.Contains([]string{"runtime", "hyperlight-python", "hyperlight-module"}, flag.Name)
			if slices.Contains([]string{"providers", "tools", "allow-path"}, flag.Name) || mayBeName && (filepath.Base(value) != value || filepath.Ext(value) == ".aot") {
				value, _ = filepath.Abs(value)
			}
			flags = append(flags, "--"+flag.Name+"="+value)
		}
	})
	return flags
}

// shapesWorker matches the variables that a worker reads, beyond those that its files name.
var shapesWorker = lazy.Regexp(`^(PATH|HOME|DOCKER_CONFIG|SBX_(LOG|LINGER|BOOT_TIMEOUT)|(OPENAI|ANTHROPIC|GEMINI|GOOGLE|OTEL|AZURE)_.*)$`)

// fingerprint names the worker that these flags would give in this environment.
func (f *operatorFlags) fingerprint(flags []string) string {
	program, _ := os.Executable()
	parts := append([]string{program}, flags...)
	if info, err := os.Stat(program); err == nil {
		parts = append(parts, fmt.Sprint(info.Size(), info.ModTime().UnixNano()))
	}
	providers, _ := os.ReadFile(f.providers)
	tools, _ := os.ReadFile(f.tools)
	files, env := string(providers)+string(tools), environment()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if shapesWorker().MatchString(name) || !decide.MachineBound(name) && strings.Contains(files, name) {
			parts = append(parts, name, env[name])
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", parts, files))
	return fmt.Sprintf("%x", sum[:6])
}

func linger() (time.Duration, error) {
	text := os.Getenv("SBX_LINGER")
	if text == "" {
		return usualLinger, nil
	}
	seconds, err := input.ParseSeconds(text)
	return time.Duration(seconds * float64(time.Second)), flagError("SBX_LINGER", err)
}

// workInBackground is the worker that findLocal starts.
func (a *app) workInBackground(ctx context.Context, f *operatorFlags, home string) error {
	o, badFlags := f.outfit()
	dir, badDir := a.dataDirectory()
	stay, badLinger := linger()
	if err := cmp.Or(badFlags, badDir, badLinger, os.Chdir(filepath.VolumeName(dir)+string(filepath.Separator))); err != nil {
		return err
	}
	life, err := background.Worker{DataDir: dir, Name: home}.Begin(ctx)
	if life == nil {
		return err
	}
	defer life.End()
	o.ownJobs = true
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	return a.withWorker(ctx, o, func(ctx context.Context, config worker.Config) error {
		member, ctx, err := embedded.Keep(ctx, dir, embeddedSync, a.log)
		if err != nil {
			return unusableDataDir(err)
		}
		if config.Queue, err = member.Connect(); err == nil {
			var rest idleSpan
			config.Home, config.Idle = home, rest.report
			ctx, stop := context.WithCancel(ctx)
			go func() {
				defer stop()
				for ticker := time.NewTicker(time.Second / 4); ctx.Err() == nil && !life.Removed(); <-ticker.C {
					if rest.length() > stay && !othersNeed(ctx, member, home) && life.Unneeded(stay) {
						return
					}
				}
			}()
			if err = life.Ready(); err == nil {
				err = worker.Run(ctx, config)
			}
			config.Queue.Close()
		}
		return cmp.Or(member.Close(), err)
	})
}

// An idleSpan is how long a worker has said that it is idle. Silence, as under load, adds nothing.
type idleSpan struct {
	mu          sync.Mutex
	first, last time.Time
}

func (s *idleSpan) report(idle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last = time.Now(); !idle {
		s.first, s.last = time.Time{}, time.Time{}
	} else if s.first.IsZero() {
		s.first = s.last
	}
}

func (s *idleSpan) length() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last.Sub(s.first)
}

// othersNeed reports whether another worker in the background would lose its host.
func othersNeed(ctx context.Context, member *embedded.Member, home string) bool {
	workers, _ := member.Client.Workers(ctx)
	return member.Keeps() && slices.ContainsFunc(workers, func(w jobs.Worker) bool { return w.Home != "" && w.Home != home })
}

// withHome lends a client on which sandboxes can be made: that of a server, or else
// that of a worker in the background, to which the operator's flags then go.
func (a *app) withHome(ctx context.Context, f *operatorFlags, c *capability.Capability, use func(*client.Client) error) error {
	fleet, done, err := a.findServer()
	if err != nil {
		return err
	} else if fleet != nil {
		defer done()
		if fleet.Patience = shortPatience; f.notForServer() != nil {
			return f.notForServer()
		}
		return use(fleet)
	}
	// The caller is the operator, so what their own file names is allowed.
	for _, mount := range c.Filesystem.Mounts {
		f.allowPaths = append(f.allowPaths, mount.Host)
	}
	if c.Tier != capability.TierAuto && !slices.Contains(decide.Strongest(), c.Tier) {
		f.allowTiers = append(f.allowTiers, string(c.Tier))
	}
	program, err := os.Executable()
	if _, badFlags := f.outfit(); cmp.Or(err, badFlags) != nil {
		return exitWith(exitBadInput, cmp.Or(err, badFlags))
	}
	dir, err := a.dataDirectory()
	if err != nil {
		return err
	}
	local, err := client.OpenLocal(ctx, client.LocalOptions{Program: program, Flags: append(f.spelledOut(), "--data-dir", dir)})
	if err != nil {
		return err
	}
	defer local.Close()
	return use(local)
}

// notForServer refuses the operator's flags in a command whose work goes to a server.
func (f *operatorFlags) notForServer() error {
	if flag := f.given(); flag != "" {
		return exitWith(exitBadInput, input.WithHint(fmt.Errorf("%s is for the operator, and these jobs go to a server", flag), "give it to sbx serve or sbx worker"))
	}
	return nil
}
