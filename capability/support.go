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

// Permits reports whether c has a permission.
func (c *Capability) Permits(permission string) bool {
	return slices.Contains(c.Permissions, permission)
}

// Refusal returns an error, with its place and a hint, if c asks for a
// restriction that this version cannot enforce on c's tier, or for a grant that
// the tier lacks. Such a job must not run.
func (c *Capability) Refusal() error {
	files, bare := c.Filesystem, c.Tier == TierProcess
	rootless := !c.Tier.HasRoot()
	for _, restriction := range []struct {
		lacking   bool
		key, what string
	}{
		{rootless && len(files.DeniedPaths) > 0, "filesystem_config.denied_paths", "denied paths"},
		{rootless && c.HidesDotFiles(), "filesystem_config.allow_hidden", "the hiding of dot files"},
		{bare && c.ForbidsSubprocess(), "process_config.allow_subprocess", "a ban on new processes"},
		{bare && len(c.Egress) > 0, "network_egress_rules", "egress rules"},
		{bare && len(c.DeniedHosts) > 0, "denied_hosts", "denied hosts"},
		{bare && files.Mode == NoFiles, "filesystem_config.mode", "mode none"},
	} {
		if restriction.lacking {
			return c.Locate(restriction.key, &input.Error{
				Msg:  fmt.Sprintf("%s: the %s tier cannot enforce %s", restriction.key, c.Tier, restriction.what),
				Hint: "use the seccomp tier, or remove " + restriction.key + " if the job may run without it",
			})
		}
	}
	closed := c.Tier == TierLandlock
	for _, grant := range []struct {
		lacking   bool
		key, what string
	}{
		{len(files.Mounts) > 0 && (bare || closed), "filesystem_config.mounts", "mount host paths"},
		{c.Image != "" && (bare || closed), "image", "run a job in an image"},
		{c.User != "" && c.User != "nobody" && (bare || closed), "user", "run a job as another user"},
		{c.Tier == TierFirecracker && slices.ContainsFunc(files.Mounts, func(m Mount) bool { return m.Writable }), "filesystem_config.mounts", "let a job write to host paths"},
		{len(c.Egress) > 0 && closed, "network_egress_rules", "give a job a network"},
		{len(c.ToolAllowlist) > 0 && closed, "tool_allowlist", "let a job reach a tool"},
		{len(c.ModelProviders) > 0 && closed, "model_providers", "give a job a network"},
	} {
		if grant.lacking {
			return c.Locate(grant.key, &input.Error{
				Msg:  fmt.Sprintf("%s: the %s tier cannot %s", grant.key, c.Tier, grant.what),
				Hint: "use the seccomp tier (see sbx doctor), or remove " + grant.key,
			})
		}
	}
	return nil
}
