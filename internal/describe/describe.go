// Package describe writes a capability as `sbx validate` prints it.
package describe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/predicate"
)

// Summary returns the text block that `sbx validate` prints for a valid file,
// ending in a newline. Its form is that of aumai-sandbox, with two more lines
// where there are rules.
func Summary(c *capability.Capability) string {
	var b strings.Builder
	b.WriteString("VALID\n")
	lines := object{
		{"sandbox_tier", c.Tier},
		{"filesystem_mode", c.Filesystem.Mode},
		{"max_memory_mb", c.Limits.MaxMemoryMB},
		{"max_cpu_seconds", predicate.Decimal(c.Limits.MaxCPUSeconds)},
		{"max_cost_usd", predicate.Decimal(c.Limits.MaxCostUSD)},
		{"max_tokens", c.Limits.MaxTokens},
		{"egress_rules", len(c.Egress)},
		{"permissions", cmp.Or(strings.Join(c.Permissions, ", "), "(none)")},
	}
	if decide.HasRules(c) {
		lines = append(lines, object{{"rules", len(c.Rules)}, {"default_action", cmp.Or(c.DefaultAction, "allow")}}...)
	}
	for _, line := range lines {
		fmt.Fprintf(&b, "  %-19s: %v\n", line.key, line.value)
	}
	return b.String()
}

// Report returns the indented JSON that `sbx validate --output json` prints for
// a valid file, ending in a newline. Every default is filled in. The keys of
// aumai-sandbox come first, in its order.
func Report(c *capability.Capability) ([]byte, error) {
	f, l, p := c.Filesystem, c.Limits, c.Process
	report := object{{"valid", true}, {"capability", object{
		{"sandbox_tier", c.Tier},
		{"network_egress_rules", orEmpty(c.Egress)},
		{"filesystem_config", object{
			{"mode", f.Mode},
			{"writable_paths", orEmpty(f.WritablePaths)},
			{"mounts", orEmpty(f.Mounts)},
			{"denied_paths", orEmpty(f.DeniedPaths)},
			{"allow_hidden", !decide.HidesDotFiles(c)},
		}},
		{"resource_limits", object{
			{"max_memory_mb", l.MaxMemoryMB},
			{"max_cpu_seconds", predicate.Decimal(l.MaxCPUSeconds)},
			{"max_cost_usd", predicate.Decimal(l.MaxCostUSD)},
			{"max_tokens", l.MaxTokens},
			{"timeout_seconds", predicate.Decimal(l.TimeoutSeconds)},
			{"max_pids", l.MaxPIDs},
			{"max_output_bytes", l.MaxOutputBytes},
			{"max_disk_mb", l.MaxDiskMB},
			{"max_cpus", nullIf(predicate.Decimal(l.MaxCPUs), "0.0")},
			{"cpu_shares", l.CPUShares},
			{"reserve_memory_mb", cmp.Or(l.ReserveMemoryMB, l.MaxMemoryMB)},
		}},
		{"permissions", orEmpty(c.Permissions)},
		{"env_allowlist", c.EnvAllowlist},
		{"image", nullIf(c.Image, "")},
		{"user", nullIf(c.User, "")},
		{"workdir", nullIf(c.Workdir, "")},
		{"denied_hosts", orEmpty(c.DeniedHosts)},
		{"model_providers", orEmpty(c.ModelProviders)},
		{"process_config", object{
			{"allow_subprocess", !decide.ForbidsSubprocess(c)},
			{"allow_shell", cmp.Or(p.AllowShell, new(true))},
			{"allowed_commands", orEmpty(p.AllowedCommands)},
			{"denied_commands", orEmpty(p.DeniedCommands)},
		}},
		{"code_scan", nullIf(c.CodeScan, "")},
		{"audit_level", cmp.Or(c.AuditLevel, "info")},
		{"tool_allowlist", orEmpty(c.ToolAllowlist)},
		{"rules", orEmpty(c.Rules)},
		{"default_action", cmp.Or(c.DefaultAction, "allow")},
	}}}
	if c.Policy != "" {
		report = append(report, object{{"policy", c.Policy}}...)
	}
	text, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return nil, err
	}
	return append(text, '\n'), nil
}

// object is a JSON object that keeps the order of its members.
type object []struct {
	key   string
	value any
}

func (o object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, member := range o {
		value, err := json.Marshal(member.value)
		if err != nil {
			return nil, err
		}
		members[i] = fmt.Appendf(nil, "%q:%s", member.key, value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func nullIf[T comparable](value, unset T) any {
	if value == unset {
		return nil
	}
	return value
}
