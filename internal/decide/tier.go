package decide

import (
	"fmt"
	"slices"

	"sbx/capability"
	"sbx/internal/input"
)

// Strongest returns the tiers that auto chooses from, in order.
func Strongest() []capability.Tier {
	return []capability.Tier{capability.TierFirecracker, capability.TierGVisor, capability.TierContainer, capability.TierSeccomp}
}

// HasRoot reports whether a sandbox of the tier has a root folder of its own.
func HasRoot(t capability.Tier) bool {
	return t != capability.TierLandlock && t != capability.TierProcess
}

// SeesHost reports whether a job of the tier, unless it has an image, runs its worker's programs.
func SeesHost(t capability.Tier) bool {
	return t != capability.TierHyperlight && t != capability.TierAzure
}

// A lack is something that a capability may ask for, and the tiers that do not have it.
type lack struct {
	asked     bool
	on        []capability.Tier
	key, what string
}

func firstLack(c *capability.Capability, lacks ...lack) (lack, bool) {
	i := slices.IndexFunc(lacks, func(l lack) bool { return l.asked && slices.Contains(l.on, c.Tier) })
	if i < 0 {
		return lack{}, false
	}
	return lacks[i], true
}

// Refusal returns an error, with its place and a hint, if c asks for a
// restriction that this version cannot enforce on c's tier, or for a grant that
// the tier lacks. Such a job must not run.
func Refusal(c *capability.Capability) error {
	files := c.Filesystem
	bare, closed, remote := []capability.Tier{capability.TierProcess}, []capability.Tier{capability.TierLandlock}, []capability.Tier{capability.TierAzure}
	unjailed := []capability.Tier{capability.TierProcess, capability.TierLandlock, capability.TierAzure}
	foreign, fixed := []capability.Tier{capability.TierAzure, capability.TierHyperlight}, append(slices.Clip(unjailed), capability.TierHyperlight)
	if l, found := firstLack(c,
		lack{len(files.DeniedPaths) > 0, fixed, "filesystem_config.denied_paths", "denied paths"},
		lack{HidesDotFiles(c), fixed, "filesystem_config.allow_hidden", "the hiding of dot files"},
		lack{ForbidsSubprocess(c), slices.Concat(bare, remote), "process_config.allow_subprocess", "a ban on new processes"},
		lack{len(c.Egress) > 0, bare, "network_egress_rules", "egress rules"},
		lack{len(c.DeniedHosts) > 0, bare, "denied_hosts", "denied hosts"},
		lack{files.Mode == capability.NoFiles, slices.Concat(bare, remote), "filesystem_config.mode", "mode none"},
	); found {
		return c.Locate(l.key, &input.Error{
			Msg:  fmt.Sprintf("%s: the %s tier cannot enforce %s", l.key, c.Tier, l.what),
			Hint: "use the seccomp tier, or remove " + l.key + " if the job may run without it",
		})
	}
	if l, found := firstLack(c,
		lack{len(files.Mounts) > 0, fixed, "filesystem_config.mounts", "mount host paths"},
		lack{c.Image != "", fixed, "image", "run a job in an image"},
		lack{c.User != "" && c.User != "nobody", fixed, "user", "run a job as another user"},
		lack{c.Permits(capability.PermExecAsRoot), foreign, "permissions", "run a command as root"},
		lack{files.Mode == capability.ReadWrite, foreign, "filesystem_config.mode", "let a job write beyond its scratch space"},
		lack{c.Workdir != "", []capability.Tier{capability.TierHyperlight}, "workdir", "put a job's files anywhere but in /input and /output"},
		lack{slices.ContainsFunc(files.Mounts, func(m capability.Mount) bool { return m.Writable }), []capability.Tier{capability.TierFirecracker}, "filesystem_config.mounts", "let a job write to host paths"},
		lack{len(c.Egress) > 0, closed, "network_egress_rules", "give a job a network"},
		lack{len(c.ToolAllowlist) > 0, closed, "tool_allowlist", "let a job reach a tool"},
		lack{len(c.ModelProviders) > 0, closed, "model_providers", "give a job a network"},
	); found {
		return c.Locate(l.key, &input.Error{
			Msg:  fmt.Sprintf("%s: the %s tier cannot %s", l.key, c.Tier, l.what),
			Hint: "use the seccomp tier (see sbx doctor), or remove " + l.key,
		})
	}
	return remoteRefusal(c)
}

// remoteRefusal is about the egress rules of a tier whose service goes by host names alone.
func remoteRefusal(c *capability.Capability) error {
	for i, rule := range c.Egress {
		var key, what, hint string
		switch {
		case c.Tier != capability.TierAzure:
			return nil
		case len(rule.Ports) > 0:
			key, what, hint = "ports", "a list of ports", "remove ports; the service lets only HTTP and HTTPS out"
		case rule.RateLimitPerMin != capability.Unlimited:
			key, what = "rate_limit_per_min", fmt.Sprintf("the limit of %d a minute", rule.RateLimitPerMin)
			hint = fmt.Sprint("lift it with `rate_limit_per_min: ", capability.Unlimited, "`, or use the seccomp tier")
		default:
			continue
		}
		at := fmt.Sprintf("network_egress_rules[%d]", i)
		return c.Locate(fmt.Sprint("network_egress_rules.", i, ".domain"), &input.Error{Msg: fmt.Sprintf("%s.%s: the %s tier cannot enforce %s", at, key, c.Tier, what), Hint: hint})
	}
	return nil
}
