package capability

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/input"
	"sbx/internal/match"
)

// Upper bounds. They keep MiB in bytes, seconds in a time.Duration and dollars
// in millionths well inside an int64.
const (
	mostTokens = 1e12
	mostCPUs   = 10_000  // a cgroup refuses a quota that is much larger
	mostPIDs   = 1 << 22 // the kernel's own bound
	mostOutput = 64 << 20

	leastCPUs = 0.01
)

var (
	tiers = []Tier{
		TierSeccomp, TierGVisor, TierFirecracker, TierContainer, TierHyperlight,
		TierAzure, TierLandlock, TierProcess, TierAuto,
	}
	modes       = []Mode{ReadOnly, ReadWrite, NoFiles}
	permissions = []string{PermReadEnv, PermSpawn, PermListen, PermExecAsRoot}
	codeScans   = []string{"deny", "warn", "off"}
	auditLevels = []string{"debug", "info", "warning", "error", "critical", "off"}
	actions     = []string{"allow", "deny", "audit", "block"}
	operators   = []string{"eq", "ne", "gt", "lt", "gte", "lte", "in", "not_in", "contains", "matches"}
)

// ParseTier reads a tier's name in any letter case.
func ParseTier(name string) (Tier, error) {
	tier := Tier(input.Fold(name))
	if err := oneOf("tier", tier, tiers); err != nil {
		return "", err
	}
	return tier, nil
}

// Validate returns the first fault in c, naming its dotted key. What Load, Parse
// and Merge return is valid; check any other Capability before using it.
func (c *Capability) Validate() error {
	k := checker{c: c}
	k.check("sandbox_tier", oneOf("tier", c.Tier, tiers))
	k.check("image", c.checkImage())
	if c.Workdir != "" {
		k.check("workdir", insidePath(c.Workdir))
	}
	k.limits()
	k.egress()
	k.filesystem()
	k.names("model_providers", c.ModelProviders)
	k.names("env_allowlist", c.EnvAllowlist)
	k.globs("process_config.allowed_commands", c.Process.AllowedCommands, commandFault)
	k.globs("process_config.denied_commands", c.Process.DeniedCommands, commandFault)
	k.names("tool_allowlist", c.ToolAllowlist)
	k.check("code_scan", oneOf("value", cmp.Or(c.CodeScan, "deny"), codeScans))
	k.check("audit_level", oneOf("level", cmp.Or(c.AuditLevel, "info"), auditLevels))
	k.check("default_action", oneOf("action", cmp.Or(c.DefaultAction, "allow"), actions))
	for i, rule := range c.Rules {
		key := "rules." + strconv.Itoa(i)
		k.check(key+".name", notBlank("name", rule.Name))
		k.check(key+".condition.field", notBlank("field", rule.Condition.Field))
		k.check(key+".condition.operator", oneOf("operator", rule.Condition.Operator, operators))
		if !json.Valid(rule.Condition.Value) {
			k.check(key+".condition.value", &input.Error{Msg: "is required", Hint: "give the value that the field is compared with"})
		}
		k.check(key+".action", oneOf("action", rule.Action, actions))
	}
	return k.first
}

// checker keeps the first fault that it is shown.
type checker struct {
	c     *Capability
	first error
}

func (k *checker) check(key string, fault error) {
	if fault != nil && k.first == nil {
		at := k.c.stated[key]
		k.first = &input.Error{Prefix: invalidPrefix, File: at.file, Line: at.line, Msg: key, Err: fault}
	}
}

func (k *checker) limits() {
	l := k.c.Limits
	k.check("resource_limits.max_memory_mb", input.Within(l.MaxMemoryMB, 1, Unlimited))
	k.check("resource_limits.max_cpu_seconds", input.Within(l.MaxCPUSeconds, input.LeastSeconds, Unlimited))
	k.check("resource_limits.max_cost_usd", input.Within(l.MaxCostUSD, 0.000001, Unlimited))
	k.check("resource_limits.max_tokens", input.Within(l.MaxTokens, 1, mostTokens))
	k.check("resource_limits.timeout_seconds", input.Within(l.TimeoutSeconds, input.LeastSeconds, Unlimited))
	k.check("resource_limits.max_pids", input.Within(l.MaxPIDs, 1, mostPIDs))
	k.check("resource_limits.max_output_bytes", input.Within(l.MaxOutputBytes, 1, mostOutput))
	k.check("resource_limits.max_disk_mb", input.Within(l.MaxDiskMB, 1, Unlimited))
	k.check("resource_limits.cpu_shares", input.Within(l.CPUShares, 1, 10_000))
	// Zero means "not given" for these two, so a file may not state it.
	if key := "resource_limits.max_cpus"; l.MaxCPUs != 0 || k.c.Stated(key) {
		k.check(key, input.Within(l.MaxCPUs, leastCPUs, mostCPUs))
	}
	if key := "resource_limits.reserve_memory_mb"; l.ReserveMemoryMB != 0 || k.c.Stated(key) {
		k.check(key, input.Within(l.ReserveMemoryMB, 1, Unlimited))
	}
}

func (k *checker) egress() {
	for i, rule := range k.c.Egress {
		key := "network_egress_rules." + strconv.Itoa(i)
		k.check(key+".domain", notBlank("domain", rule.Domain))
		for _, port := range rule.Ports {
			if port < 1 || port > math.MaxUint16 {
				k.check(key+".ports", &input.Error{
					Msg:  fmt.Sprintf("port %d is outside the valid range 1-65535", port),
					Hint: "list ports such as [80, 443], or [] for any",
				})
			}
		}
		k.check(key+".rate_limit_per_min", input.Within(int64(rule.RateLimitPerMin), 1, Unlimited))
	}
	k.names("denied_hosts", k.c.DeniedHosts)
	for i, pattern := range k.c.DeniedHosts {
		if !match.HostPattern(pattern) {
			k.check("denied_hosts."+strconv.Itoa(i), &input.Error{Msg: input.Quote(pattern) + " matches no host, so it would deny nothing", Hint: patternHint})
		}
	}
}

func (k *checker) filesystem() {
	f := k.c.Filesystem
	k.check("filesystem_config.mode", oneOf("mode", f.Mode, modes))
	if f.Mode != ReadWrite && len(f.WritablePaths) > 0 {
		k.check("filesystem_config.writable_paths", &input.Error{
			Msg:  fmt.Sprintf("writable_paths must be empty when mode is '%s'", f.Mode),
			Hint: "set `mode: read_write`, or `writable_paths: []`",
		})
	}
	k.names("filesystem_config.writable_paths", f.WritablePaths)
	k.globs("filesystem_config.denied_paths", f.DeniedPaths, pathFault)
	k.mounts()
}

func (k *checker) names(key string, list []string) {
	for i, name := range list {
		if err := notBlank("an entry", name); err != nil {
			k.check(key+"."+strconv.Itoa(i), err)
		}
	}
}

func notBlank(what, text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return &input.Error{Msg: what + " must not be blank", Hint: "fill it in, or remove the entry"}
	case strings.Contains(text, "\x00"):
		return &input.Error{Msg: what + " must not hold a NUL character", Hint: "remove the character"}
	}
	return nil
}

// insidePath checks the name of a folder inside a sandbox.
func insidePath(p string) error {
	if !path.IsAbs(p) || p != path.Clean(p) || p == "/" || strings.ContainsAny(p, "\\\x00") {
		return &input.Error{
			Msg:  "must be a clean absolute path other than /, got " + input.Quote(p),
			Hint: "write a path such as /workspace, with forward slashes and no . or .. in it",
		}
	}
	return nil
}

func oneOf[T ~string](what string, word T, known []T) error {
	if slices.Contains(known, word) {
		return nil
	}
	names := make([]string, len(known))
	for i, name := range known {
		names[i] = string(name)
	}
	return &input.Error{
		Msg:  fmt.Sprintf("unknown %s %s; the nearest is %s", what, input.Quote(string(word)), input.Nearest(string(word), names)),
		Hint: "choose one of " + strings.Join(names, ", "),
	}
}

const patternHint = "write a host such as example.com or *.example.com, in ASCII and with no scheme, port or path; or an address or CIDR range"
