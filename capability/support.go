package capability

import (
	"fmt"
	"slices"

	"sbx/internal/input"
)

// Warnings returns a line for each grant in c that this version does not act
// on. The job runs without it, which is safe, but it may then fail.
func (c *Capability) Warnings() []string {
	var warnings []string
	for _, grant := range []struct {
		given            bool
		key, cannot, end string
	}{
		{len(c.Egress) > 0, "network_egress_rules", "open the network to a sandbox", "the rules grant nothing"},
		{len(c.ModelProviders) > 0, "model_providers", "relay calls to a model", "the list grants nothing"},
		{len(c.ToolAllowlist) > 0, "tool_allowlist", "offer tools to a job", "the list grants nothing"},
		{c.permits(permListen), "permissions", "forward connections into a sandbox", "listen grants nothing"},
		{c.permits(permExecAsRoot), "permissions", "run a job as root", "exec_as_root grants nothing"},
		{c.User != "" && c.User != "nobody", "user", "run a job as " + input.Quote(c.User), "the key grants nothing"},
	} {
		if grant.given {
			warnings = append(warnings, fmt.Sprintf("%s: this version of sbx cannot %s, so %s", grant.key, grant.cannot, grant.end))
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
// restriction that this version cannot enforce on c's tier, or for mounts on a
// tier that has none. Such a job must not run.
func (c *Capability) Refusal() error {
	files, process, bare := c.Filesystem, c.Process, c.Tier == TierProcess
	for _, restriction := range []struct {
		given     bool
		key, what string
		tierOnly  bool
	}{
		{c.Image != "", "image", "running in an image", false},
		{len(files.DeniedPaths) > 0, "filesystem_config.denied_paths", "denied paths", false},
		{!allowed(files.AllowHidden), "filesystem_config.allow_hidden", "the hiding of dot files", false},
		{!allowed(process.AllowSubprocess), "process_config.allow_subprocess", "a ban on new processes", false},
		{!allowed(process.AllowShell), "process_config.allow_shell", "a ban on shells", false},
		{len(process.AllowedCommands) > 0, "process_config.allowed_commands", "a list of allowed commands", false},
		{len(process.DeniedCommands) > 0, "process_config.denied_commands", "a list of denied commands", false},
		{len(c.Rules) > 0, "rules", "policy rules", false},
		{c.DefaultAction != "" && c.DefaultAction != "allow", "default_action", "a default action other than allow", false},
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
			err.Hint = "use the seccomp or landlock tier, or " + err.Hint
		}
		return c.Locate(restriction.key, err)
	}
	if key := "filesystem_config.mounts"; len(files.Mounts) > 0 && (bare || c.Tier == TierLandlock) {
		return c.Locate(key, &input.Error{
			Msg:  fmt.Sprintf("%s: the %s tier cannot mount host paths", key, c.Tier),
			Hint: "use the seccomp tier (see sbx doctor), or remove " + key,
		})
	}
	return nil
}
