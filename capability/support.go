package capability

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/input"
)

var builtInHosts = map[string]string{"api.openai.com": "openai", "api.anthropic.com": "anthropic", "generativelanguage.googleapis.com": "gemini"}

// Warnings returns a line for each grant in c that this version does not act
// on. The job runs without it, which is safe, but it may then fail.
func (c *Capability) Warnings() []string {
	var warnings []string
	for _, grant := range []struct {
		given            bool
		key, cannot, end string
	}{
		{len(c.ToolAllowlist) > 0, "tool_allowlist", "offer tools to a job", "the list grants nothing"},
		{c.permits(permListen), "permissions", "forward connections into a sandbox", "listen grants nothing"},
		{c.permits(permExecAsRoot), "permissions", "run a second command in a sandbox", "exec_as_root grants nothing; a job runs as root with `user: root`"},
	} {
		if grant.given {
			warnings = append(warnings, fmt.Sprintf("%s: this version of sbx cannot %s, so %s", grant.key, grant.cannot, grant.end))
		}
	}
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

func (c *Capability) permits(permission string) bool {
	return slices.Contains(c.Permissions, permission)
}

// Refusal returns an error, with its place and a hint, if c asks for a
// restriction that this version cannot enforce on c's tier, or for a grant that
// the tier lacks. Such a job must not run.
func (c *Capability) Refusal() error {
	files, process, bare := c.Filesystem, c.Process, c.Tier == TierProcess
	for _, restriction := range []struct {
		given     bool
		key, what string
		tierOnly  bool
	}{
		{len(files.DeniedPaths) > 0, "filesystem_config.denied_paths", "denied paths", false},
		{!allowed(files.AllowHidden), "filesystem_config.allow_hidden", "the hiding of dot files", false},
		{!allowed(process.AllowSubprocess), "process_config.allow_subprocess", "a ban on new processes", false},
		{!allowed(process.AllowShell), "process_config.allow_shell", "a ban on shells", false},
		{len(process.AllowedCommands) > 0, "process_config.allowed_commands", "a list of allowed commands", false},
		{len(process.DeniedCommands) > 0, "process_config.denied_commands", "a list of denied commands", false},
		{len(c.Rules) > 0, "rules", "policy rules", false},
		{c.DefaultAction != "" && c.DefaultAction != "allow", "default_action", "a default action other than allow", false},
		{bare && len(c.Egress) > 0, "network_egress_rules", "egress rules", true},
		{bare && len(c.DeniedHosts) > 0, "denied_hosts", "denied hosts", true},
		{bare && files.Mode == NoFiles, "filesystem_config.mode", "mode none", true},
	} {
		if !restriction.given {
			continue
		}
		err := &input.Error{
			Msg:  restriction.key + ": this version of sbx cannot enforce " + restriction.what,
			Hint: "remove " + restriction.key + " if the job may run without it",
		}
		if restriction.tierOnly {
			err.Msg = restriction.key + ": the process tier cannot enforce " + restriction.what
			err.Hint = "use the seccomp tier, or " + err.Hint
		}
		return c.Locate(restriction.key, err)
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
