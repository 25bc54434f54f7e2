package capability

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/input"
)

var builtInHosts = map[string]string{"api.openai.com": "openai", "api.anthropic.com": "anthropic", "generativelanguage.googleapis.com": "gemini"}

// Warnings returns a line for each part of c that will not do what it says: a
// grant that gives nothing, a rule that cannot be evaluated, and the unused keys
// of a policy document. None of them lets a job do more.
func (c *Capability) Warnings() []string {
	warnings := slices.Concat(c.remarks, c.ruleWarnings())
	for _, rule := range c.Egress {
		if !matchable(rule.Domain) || strings.HasSuffix(rule.Domain, ".") {
			warnings = append(warnings, fmt.Sprintf("network_egress_rules: %s matches no host and grants nothing; %s", input.Quote(rule.Domain), patternHint))
		} else if name := builtInHosts[strings.ToLower(rule.Domain)]; name != "" && len(c.ModelProviders) == 0 {
			warnings = append(warnings, fmt.Sprintf("network_egress_rules: calls to %s get no key and are not metered; for both, add `model_providers: [%s]`", rule.Domain, name))
		}
	}
	for _, name := range c.Permissions {
		if !slices.Contains(permissions, name) {
			warnings = append(warnings, fmt.Sprintf("permissions: %s is unknown and grants nothing; the nearest is %s", input.Quote(name), input.Nearest(name, permissions)))
		}
	}
	return warnings
}

// HasRoot reports whether a sandbox of the tier has a root folder of its own.
func (t Tier) HasRoot() bool { return t != TierLandlock && t != TierProcess }

// SeesHost reports whether a job of the tier, unless it has an image, runs its worker's programs.
func (t Tier) SeesHost() bool { return t != TierHyperlight && t != TierAzure }

// Permits reports whether c has a permission.
func (c *Capability) Permits(permission string) bool {
	return slices.Contains(c.Permissions, permission)
}

// A lack is something that a capability may ask for, and the tiers that do not have it.
type lack struct {
	asked     bool
	on        []Tier
	key, what string
}

func (c *Capability) firstLack(lacks ...lack) (lack, bool) {
	i := slices.IndexFunc(lacks, func(l lack) bool { return l.asked && slices.Contains(l.on, c.Tier) })
	if i < 0 {
		return lack{}, false
	}
	return lacks[i], true
}

// Refusal returns an error, with its place and a hint, if c asks for a
// restriction that this version cannot enforce on c's tier, or for a grant that
// the tier lacks. Such a job must not run.
func (c *Capability) Refusal() error {
	files := c.Filesystem
	bare, closed, remote := []Tier{TierProcess}, []Tier{TierLandlock}, []Tier{TierAzure}
	unjailed := []Tier{TierProcess, TierLandlock, TierAzure}
	foreign, fixed := []Tier{TierAzure, TierHyperlight}, append(slices.Clip(unjailed), TierHyperlight)
	if l, found := c.firstLack(
		lack{len(files.DeniedPaths) > 0, fixed, "filesystem_config.denied_paths", "denied paths"},
		lack{c.HidesDotFiles(), fixed, "filesystem_config.allow_hidden", "the hiding of dot files"},
		lack{c.ForbidsSubprocess(), slices.Concat(bare, remote), "process_config.allow_subprocess", "a ban on new processes"},
		lack{len(c.Egress) > 0, bare, "network_egress_rules", "egress rules"},
		lack{len(c.DeniedHosts) > 0, bare, "denied_hosts", "denied hosts"},
		lack{files.Mode == NoFiles, slices.Concat(bare, remote), "filesystem_config.mode", "mode none"},
	); found {
		return c.Locate(l.key, &input.Error{
			Msg:  fmt.Sprintf("%s: the %s tier cannot enforce %s", l.key, c.Tier, l.what),
			Hint: "use the seccomp tier, or remove " + l.key + " if the job may run without it",
		})
	}
	if l, found := c.firstLack(
		lack{len(files.Mounts) > 0, fixed, "filesystem_config.mounts", "mount host paths"},
		lack{c.Image != "", fixed, "image", "run a job in an image"},
		lack{c.User != "" && c.User != "nobody", fixed, "user", "run a job as another user"},
		lack{c.Permits(PermExecAsRoot), foreign, "permissions", "run a command as root"},
		lack{files.Mode == ReadWrite, foreign, "filesystem_config.mode", "let a job write beyond its scratch space"},
		lack{c.Workdir != "", []Tier{TierHyperlight}, "workdir", "put a job's files anywhere but in /input and /output"},
		lack{slices.ContainsFunc(files.Mounts, func(m Mount) bool { return m.Writable }), []Tier{TierFirecracker}, "filesystem_config.mounts", "let a job write to host paths"},
		lack{len(c.Egress) > 0, closed, "network_egress_rules", "give a job a network"},
		lack{len(c.ToolAllowlist) > 0, closed, "tool_allowlist", "let a job reach a tool"},
		lack{len(c.ModelProviders) > 0, closed, "model_providers", "give a job a network"},
	); found {
		return c.Locate(l.key, &input.Error{
			Msg:  fmt.Sprintf("%s: the %s tier cannot %s", l.key, c.Tier, l.what),
			Hint: "use the seccomp tier (see sbx doctor), or remove " + l.key,
		})
	}
	return c.remoteRefusal()
}

// remoteRefusal is about the egress rules of a tier whose service goes by host names alone.
func (c *Capability) remoteRefusal() error {
	for i, rule := range c.Egress {
		var key, what, hint string
		switch {
		case c.Tier != TierAzure:
			return nil
		case len(rule.Ports) > 0:
			key, what, hint = "ports", "a list of ports", "remove ports; the service lets only HTTP and HTTPS out"
		case rule.RateLimitPerMin != unlimited:
			key, what = "rate_limit_per_min", fmt.Sprintf("the limit of %d a minute", rule.RateLimitPerMin)
			hint = fmt.Sprint("lift it with `rate_limit_per_min: ", unlimited, "`, or use the seccomp tier")
		default:
			continue
		}
		at := fmt.Sprintf("network_egress_rules[%d]", i)
		return c.Locate(fmt.Sprint("network_egress_rules.", i, ".domain"), &input.Error{Msg: fmt.Sprintf("%s.%s: the %s tier cannot enforce %s", at, key, c.Tier, what), Hint: hint})
	}
	return nil
}
