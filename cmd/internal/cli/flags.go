package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/internal/input"
)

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

const contextUsage = "a fact for the rules, as `KEY=VALUE`; a value that is JSON counts as that; may be repeated"

// contextOf reads a list of KEY=VALUE, in which a value that parses as JSON is that JSON.
func contextOf(list []string) (map[string]any, error) {
	texts, err := pairs("--context", list, nil)
	context := map[string]any{}
	for key, text := range texts {
		var value any = text
		if json.Valid([]byte(text)) {
			decoder := json.NewDecoder(strings.NewReader(text))
			decoder.UseNumber()
			err = cmp.Or(err, decoder.Decode(&value))
		}
		context[key] = value
	}
	return context, err
}

// spanOfEnv returns the length of time that a variable gives, or the usual one.
func spanOfEnv(name string, usual time.Duration) (time.Duration, error) {
	text := os.Getenv(name)
	if text == "" {
		return usual, nil
	}
	seconds, err := input.ParseSeconds(text)
	return time.Duration(seconds * float64(time.Second)), flagError(name, err)
}
