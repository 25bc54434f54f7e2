package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"sbx/cmd/internal/machine"
	"sbx/internal/input"
	"sbx/internal/tiers/azure"
	"sbx/internal/tiers/firecracker"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/hyperlight"
)

// machineFlags are the operator's say on the tiers.
type machineFlags struct {
	runtime    string
	cacheMB    int64
	hyperlight hyperlight.Config
	azure      azure.Config
}

func (f *machineFlags) registerTiers(flags *pflag.FlagSet) {
	flags.StringVar(&f.runtime, "runtime", "", "`program` of the container tier, such as runc, crun or kata-runtime (default: the strongest that works)")
	flags.StringVar(&f.hyperlight.Python, "hyperlight-python", "", "`program` of a Python that has hyperlight-sandbox, which turns that tier on (default: python3)")
	flags.StringVar(&f.hyperlight.Guest, "hyperlight-guest", "", "`language` of the hyperlight tier: python (the default) or javascript")
	flags.StringVar(&f.hyperlight.Module, "hyperlight-module", "", "`package` or .aot file of that guest (default: the makers' own)")
	flags.StringVar(&f.azure.Subscription, "azure-subscription", "", "`id` of the azure tier's subscription (AZURE_SUBSCRIPTION_ID)")
	flags.StringVar(&f.azure.ResourceGroup, "azure-resource-group", "", "`name` of its resource group")
	flags.StringVar(&f.azure.SandboxGroup, "azure-sandbox-group", "", "`name` of its sandbox group, which must exist")
	flags.StringVar(&f.azure.Region, "azure-region", "", "`region` of that group, such as eastus2")
	flags.StringVar(&f.azure.Disk, "azure-disk", "", "public disk `image` of its sandboxes (default: "+azure.DefaultDisk+")")
	flags.StringVar(&f.azure.Endpoint, "azure-endpoint", "", "`URL` to use in place of the region's")
}

func (f *machineFlags) registerCache(flags *pflag.FlagSet) {
	flags.Int64Var(&f.cacheMB, "image-cache", host.DefaultCacheMB, "keep at most so many `MB` of images that no job is using")
}

func (f *machineFlags) checkCache() error {
	const mostMB = 1 << 40
	if f.cacheMB < 1 || f.cacheMB > mostMB {
		return input.WithHint(fmt.Errorf("--image-cache is %d", f.cacheMB), "give it in MB, such as 51200")
	}
	return nil
}

// withMachine opens this machine's tiers for the length of a call.
func (a *app) withMachine(f machineFlags, use func(*machine.Machine) error) error {
	dir, err := a.dataDirectory()
	if err != nil {
		return err
	}
	home, _ := os.UserHomeDir()
	config := machine.Config{Runtime: f.runtime, Hyperlight: f.hyperlight, Azure: f.azure, Warn: a.warn, Log: a.log}
	config.Azure.Subscription = cmp.Or(f.azure.Subscription, os.Getenv("AZURE_SUBSCRIPTION_ID"))
	config.Config = host.Config{DataDir: dir, Hidden: []string{defaultDataDir()}, Path: os.Getenv("PATH"), Home: home, CacheMB: f.cacheMB}
	if config.BootTimeout, err = spanOfEnv("SBX_BOOT_TIMEOUT", firecracker.DefaultBootTimeout); err != nil {
		return err
	}
	stayAwake()
	m, err := machine.Open(config)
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
