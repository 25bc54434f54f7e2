package cli

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/cmd/internal/machine"
	"sbx/internal/fit"
	"sbx/internal/input"
	"sbx/internal/worker"
	"sbx/jobs"
)

// An outfit is what a worker is given, as it is put together.
type outfit struct {
	jobs.Offer
	machineFlags
	allowedPaths []string
	askedTiers   []capability.Tier
	network      *worker.Network
	registries   []string
	ownJobs      bool // its jobs are the operator's, and may name any registry
	late         worker.LateTiers
}

// allowPath lets jobs mount within a host path, under either of its names. Where
// it leads is settled now, so that no job can change that.
func (o *outfit) allowPath(path string) error {
	named, err := filepath.Abs(path)
	var resolved string
	if err == nil && path != "" { // an unset shell variable must not mean "here"
		resolved, err = filepath.EvalSymlinks(named)
	}
	if resolved == "" {
		return input.WithHint(fmt.Errorf("cannot use the host path %q: %w", path, cmp.Or(err, fs.ErrNotExist)), "name a file or folder that exists on this machine")
	}
	for _, name := range []string{named, resolved} {
		if !slices.Contains(o.Paths, name) {
			o.Paths = append(o.Paths, name)
		}
	}
	if !slices.Contains(o.allowedPaths, resolved) {
		o.allowedPaths = append(o.allowedPaths, resolved)
	}
	return nil
}

// allowMounts is allowPath for those of a capability whose author is the operator.
func (o *outfit) allowMounts(c *capability.Capability) error {
	for _, mount := range c.Filesystem.Mounts {
		if err := o.allowPath(mount.Host); err != nil {
			return c.Locate("filesystem_config.mounts", input.WithHint(err, input.HintOf(err)+"; a relative path starts at the folder of the file that states it"))
		}
	}
	return nil
}

// check refuses a job that the command's own worker could never start.
func (o *outfit) check(m *machine.Machine, needs jobs.Needs) error {
	offer := o.Offer
	offer.Tiers = slices.Collect(maps.Keys(m.Tiers))
	if lacks := fit.Lacks(offer, needs); len(lacks) > 0 {
		return input.WithHint(fmt.Errorf("this command's worker does not have %s", lacks[0].What), strings.Replace(lacks[0].Hint, "a worker", "the worker", 1))
	}
	return nil
}

// checkOffer is the part of check that holds for a local command.
func (o *outfit) checkOffer(c *capability.Capability) error {
	for _, name := range c.ToolAllowlist {
		if !slices.Contains(o.Tools, name) {
			return c.Locate("tool_allowlist", &input.Error{Msg: "tool_allowlist: this command does not have the tool " + input.Quote(name), Hint: "name it in a file that you give to --tools"})
		}
	}
	for _, name := range c.ModelProviders {
		if !slices.Contains(o.Providers, name) {
			return c.Locate("model_providers", &input.Error{
				Msg:  "model_providers: this command does not have the provider " + input.Quote(name),
				Hint: "set its key in the environment, such as OPENAI_API_KEY, or name it in --providers",
			})
		}
	}
	return nil
}

func (a *app) workerConfig(o *outfit, m *machine.Machine) worker.Config {
	images := o.images(m, func(reference string, bytes int64) {
		a.log.Info("pulling an image", "image", reference, "bytes", bytes)
	})
	return worker.Config{
		Tiers: m.Tiers, Late: o.late, Images: images, Offer: o.Offer, AllowedPaths: o.allowedPaths,
		Network: o.network, Version: version, Log: a.log,
	}
}
