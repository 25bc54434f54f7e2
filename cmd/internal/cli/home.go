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

	"github.com/spf13/pflag"

	"sbx/capability"
	"sbx/client"
	"sbx/cmd/internal/background"
	"sbx/cmd/internal/datadir"
	"sbx/internal/api"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/lazy"
)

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
