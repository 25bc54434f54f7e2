package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sbx/capability"
	"sbx/cmd/internal/machine"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/match"
	"sbx/internal/provider"
	"sbx/internal/tool"
	"sbx/internal/worker"
	"sbx/jobs"
)

// mostSlots is far more than a machine can serve.
const mostSlots = 4096

// operatorFlags say what the worker of a command offers.
type operatorFlags struct {
	machineFlags
	set        *pflag.FlagSet
	slots      int
	memoryMB   int64
	labels     []string
	providers  string
	tools      string
	allowPaths []string
	allowTiers []string
	allowNets  []string
	resolve    []string
	registries []string
}

func (f *operatorFlags) register(command *cobra.Command) {
	f.set = pflag.NewFlagSet("operator", pflag.ContinueOnError)
	f.set.IntVar(&f.slots, "slots", runtime.NumCPU(), "run at most `N` jobs at once")
	f.set.Int64Var(&f.memoryMB, "memory", 0, "let jobs set aside at most so many `MB` together (default: nine tenths of the machine's)")
	f.set.StringArrayVar(&f.labels, "label", nil, "offer the label `KEY=VALUE` to jobs that require it; may be repeated")
	f.set.StringVar(&f.providers, "providers", "", "`file` of model providers, beyond those whose key is in the environment")
	f.set.StringVar(&f.tools, "tools", "", "`file` of commands and HTTP endpoints that jobs may call as tools")
	f.set.StringArrayVar(&f.allowPaths, "allow-path", nil, "let jobs mount host paths within `folder`; may be repeated")
	f.set.StringArrayVar(&f.allowTiers, "allow-tier", nil, "offer a `tier` that is off by default: hyperlight, azure, landlock or process; may be repeated")
	f.set.StringArrayVar(&f.allowNets, "allow-net", nil, "let egress reach a `CIDR` range or an address that is not public; may be repeated")
	f.set.StringArrayVar(&f.resolve, "resolve", nil, "resolve `NAME=IP` without DNS; may be repeated")
	f.set.StringArrayVar(&f.registries, "allow-registry", nil, "pull jobs' images from this `host` though its address is not public; may be repeated")
	f.registerTiers(f.set)
	f.registerCache(f.set)
	command.Flags().AddFlagSet(f.set)
}

// given returns one of the flags that the command line has, or "".
func (f *operatorFlags) given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = cmp.Or(name, "--"+flag.Name)
		}
	})
	return name
}

// outfit checks the flags.
func (f *operatorFlags) outfit() (*outfit, error) {
	o := &outfit{Offer: jobs.Offer{Slots: f.slots, MemoryMB: f.memoryMB, Providers: []string{}, Paths: []string{}}, machineFlags: f.machineFlags}
	err := f.checkCache()
	switch {
	case err != nil:
		return nil, err
	case f.slots < 1:
		return nil, input.WithHint(fmt.Errorf("--slots is %d, so no job could run", f.slots), "give 1 or more")
	case f.slots > mostSlots:
		return nil, input.WithHint(fmt.Errorf("--slots is %d", f.slots), fmt.Sprint("give at most ", mostSlots))
	case !f.set.Changed("memory"):
		if o.MemoryMB, err = machine.MemoryMB(); err != nil {
			return nil, input.WithHint(fmt.Errorf("measure this machine's memory: %w", err), "give it with --memory")
		}
	case f.memoryMB < 1:
		return nil, input.WithHint(fmt.Errorf("--memory is %d, so no job could run", f.memoryMB), "give it in MB, such as 8192")
	}
	if o.Labels, err = pairs("--label", f.labels, nil); err != nil {
		return nil, err
	}
	for key, value := range o.Labels {
		if err := jobspec.CheckLabel(key, value); err != nil {
			return nil, fmt.Errorf("--label: %w", err)
		}
	}
	network, err := f.network()
	if err == nil {
		o.network, err = worker.NewNetwork(network)
	}
	if err != nil {
		return nil, err
	}
	for _, p := range network.Providers {
		o.Providers = append(o.Providers, p.Name)
	}
	for _, t := range network.Tools {
		o.Tools = append(o.Tools, t.Name)
	}
	for _, path := range f.allowPaths {
		if err := o.allowPath(path); err != nil {
			return nil, fmt.Errorf("--allow-path: %w", err)
		}
	}
	for _, name := range f.allowTiers {
		tier, err := capability.ParseTier(name)
		if err != nil {
			return nil, fmt.Errorf("--allow-tier: %w", err)
		}
		o.askedTiers = append(o.askedTiers, tier)
	}
	for _, text := range f.registries {
		registry, err := parseRegistry(text)
		if err != nil {
			return nil, err
		}
		o.registries = append(o.registries, registry)
	}
	return o, nil
}

func (f *operatorFlags) network() (config worker.NetworkConfig, err error) {
	for _, text := range f.allowNets {
		network, err := netip.ParsePrefix(text)
		if address, bad := netip.ParseAddr(text); bad == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return config, input.WithHint(fmt.Errorf("--allow-net: %q is not a range or an address", text), "write one such as 10.1.0.0/16 or 127.0.0.1")
		}
		config.AllowNet = append(config.AllowNet, network)
	}
	config.Resolve = map[string][]netip.Addr{}
	for _, text := range f.resolve {
		name, value, _ := strings.Cut(strings.ToLower(text), "=")
		address, err := netip.ParseAddr(value)
		if err != nil || !match.ValidHost(name) {
			return config, input.WithHint(fmt.Errorf("--resolve: %q is not a name and an address", text), "write one such as db.internal=10.1.2.3")
		}
		config.Resolve[name] = append(config.Resolve[name], address.Unmap())
	}
	if config.Tools, err = tool.Load(f.tools, environment()); err != nil {
		return config, err
	}
	config.Providers, err = provider.Load(f.providers, environment())
	return config, err
}
