package capability

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"sbx/internal/input"
)

// field is a key of a mapping and the way to store its value. Reading only
// converts: Validate judges the result, for files and for JSON alike.
type field struct {
	key  string
	read func(*input.Value) error
}

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

// into returns the field that stores a converted value in *to.
func into[T any](key string, to *T, convert func(*input.Value) (T, error)) field {
	return field{key, func(v *input.Value) (err error) {
		*to, err = convert(v)
		return err
	}}
}

// readFields stores each entry of the mapping v, whose keys must be known.
func readFields(v *input.Value, fields []field, required ...string) error {
	keys := keysOf(fields)
	entries, err := v.Fields(keys...)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := fields[slices.Index(keys, entry.Key)].read(entry); err != nil {
			return err
		}
	}
	return v.Require(required...)
}

func section(key string, fields []field) field {
	return field{key, func(v *input.Value) error { return readFields(v, fields) }}
}

// read stores the keys of the mapping v in c, and notes their places.
func (c *Capability) read(v *input.Value) error {
	if err := readFields(v, c.fields()); err != nil {
		return input.WithHint(err, c.misplacedHint(v))
	}
	c.note("", v)
	return nil
}

// misplacedHint explains a top-level key that belongs elsewhere, if v has one.
func (c *Capability) misplacedHint(v *input.Value) string {
	if v.Get("job") != nil || v.Get("jobs") != nil {
		return "this looks like a batch file; run it with `sbx submit`"
	}
	for key, own := range map[string]string{"providers": "model_providers", "tools": "tool_allowlist"} {
		if v.Get(key) != nil {
			return "define those in a file for --" + key + ", and name the ones that a job may call under " + own
		}
	}
	for _, key := range keysOf(c.Limits.fields()) {
		if v.Get(key) != nil {
			return "indent " + key + " under resource_limits"
		}
	}
	for _, key := range policyKeys {
		if v.Get(key) != nil {
			return key + " is a key of a policy document, and a file cannot mix those with the keys of a capability file"
		}
	}
	return ""
}

func (c *Capability) note(prefix string, v *input.Value) {
	const longest = 100 // above any known key; a policy's unknown ones could be of any length
	for _, item := range v.Items {
		key := prefix + item.Key
		if len(key) > longest {
			continue
		}
		if item.Kind == input.List && c.Stated(key) {
			maps.DeleteFunc(c.stated, func(k string, _ place) bool { return strings.HasPrefix(k, key+".") })
		}
		c.stated[key] = place{item.File, item.Line}
		if item.Kind == input.Null {
			delete(c.stated, key)
		}
		if item.Key != "value" { // a rule's value is data, not keys
			c.note(key+".", item)
		}
	}
}

func (c *Capability) fields() []field {
	files, process := &c.Filesystem, &c.Process
	return []field{
		into("sandbox_tier", &c.Tier, readWord[Tier]),
		into("image", &c.Image, optional(filledIn(readImage))),
		into("user", &c.User, optional(filledIn((*input.Value).Scalar))),
		into("workdir", &c.Workdir, optional(filledIn(readFolder))),
		section("resource_limits", c.Limits.fields()),
		into("network_egress_rules", &c.Egress, listOf(readEgressRule)),
		into("denied_hosts", &c.DeniedHosts, nilIfEmpty(listOf(readText))),
		into("model_providers", &c.ModelProviders, nilIfEmpty(listOf(readText))),
		section("filesystem_config", []field{
			into("mode", &files.Mode, readWord[Mode]),
			into("writable_paths", &files.WritablePaths, listOf(readText)),
			into("mounts", &files.Mounts, nilIfEmpty(listOf(readMount))),
			into("denied_paths", &files.DeniedPaths, nilIfEmpty(listOf(readText))),
			into("allow_hidden", &files.AllowHidden, readSwitch),
		}),
		into("permissions", &c.Permissions, listOf(readPermission)),
		into("env_allowlist", &c.EnvAllowlist, optional(listOf(readText))),
		section("process_config", []field{
			into("allow_subprocess", &process.AllowSubprocess, readSwitch),
			into("allow_shell", &process.AllowShell, readSwitch),
			into("allowed_commands", &process.AllowedCommands, nilIfEmpty(listOf(readText))),
			into("denied_commands", &process.DeniedCommands, nilIfEmpty(listOf(readText))),
		}),
		into("code_scan", &c.CodeScan, optional(readWordOr(""))),
		into("audit_level", &c.AuditLevel, readWordOr("info")),
		into("tool_allowlist", &c.ToolAllowlist, nilIfEmpty(listOf(readText))),
		into("rules", &c.Rules, nilIfEmpty(listOf(readRule))),
		into("default_action", &c.DefaultAction, readWordOr("allow")),
	}
}

func (l *Limits) fields() []field {
	whole := (*input.Value).Int
	return []field{
		into("max_memory_mb", &l.MaxMemoryMB, whole),
		into("max_cpu_seconds", &l.MaxCPUSeconds, readFloat(Unlimited)),
		into("max_cost_usd", &l.MaxCostUSD, readFloat(Unlimited)),
		into("max_tokens", &l.MaxTokens, whole),
		into("timeout_seconds", &l.TimeoutSeconds, (*input.Value).Seconds),
		into("max_pids", &l.MaxPIDs, whole),
		into("max_output_bytes", &l.MaxOutputBytes, whole),
		into("max_disk_mb", &l.MaxDiskMB, whole),
		into("max_cpus", &l.MaxCPUs, optional(readFloat(mostCPUs))),
		into("cpu_shares", &l.CPUShares, whole),
		into("reserve_memory_mb", &l.ReserveMemoryMB, optional(whole)),
	}
}

func readEgressRule(v *input.Value) (EgressRule, error) {
	rule := EgressRule{Ports: []int{}, RateLimitPerMin: 60}
	err := readFields(v, []field{
		into("domain", &rule.Domain, readText),
		into("ports", &rule.Ports, listOf(readInt)),
		into("rate_limit_per_min", &rule.RateLimitPerMin, readInt),
	}, "domain")
	return rule, err
}

func (r *Rule) fields() []field {
	return []field{
		into("name", &r.Name, readText),
		into("condition", &r.Condition, readCondition),
		into("action", &r.Action, readWord[string]),
		into("priority", &r.Priority, (*input.Value).Int),
		into("message", &r.Message, readText),
		into("override", &r.Override, (*input.Value).Bool),
	}
}

func readRule(v *input.Value) (rule Rule, err error) {
	err = readFields(v, rule.fields(), "name", "condition", "action")
	return rule, err
}

func readCondition(v *input.Value) (condition Condition, err error) {
	required := []string{"field", "operator", "value"}
	if value := v.Get("value"); value != nil && value.Text != "" {
		required = required[:2] // `ne` with a spelt-out null asks whether a fact is there
	}
	err = readFields(v, []field{
		into("field", &condition.Field, readText),
		into("operator", &condition.Operator, readWord[string]),
		into("value", &condition.Value, func(v *input.Value) (json.RawMessage, error) { return json.Marshal(operandOf(v)) }),
	}, required...)
	return condition, err
}

// operandOf is v.Data, but keeps numbers such as 10_000, +1 and .5 from becoming text.
func operandOf(v *input.Value) any {
	switch v.Kind {
	case input.List:
		list := make([]any, len(v.Items))
		for i, item := range v.Items {
			list[i] = operandOf(item)
		}
		return list
	case input.Number:
		text := strings.TrimPrefix(strings.ReplaceAll(v.Text, "_", ""), "+")
		if json.Valid([]byte(text)) {
			return json.Number(text)
		} else if f, ok := input.ParseFloat(text); ok && strings.Contains(text, ".") && !math.IsInf(f, 0) {
			return f
		}
	}
	return v.Data()
}

// optional makes a key with no value give the zero value.
func optional[T any](convert func(*input.Value) (T, error)) func(*input.Value) (T, error) {
	return func(v *input.Value) (zero T, _ error) {
		if v.Kind == input.Null {
			return zero, nil
		}
		return convert(v)
	}
}

func listOf[T any](convert func(*input.Value) (T, error)) func(*input.Value) ([]T, error) {
	return func(v *input.Value) ([]T, error) { return input.Each(v, convert) }
}

// nilIfEmpty keeps a stated default equal to one that was left out.
func nilIfEmpty[T any](convert func(*input.Value) ([]T, error)) func(*input.Value) ([]T, error) {
	return func(v *input.Value) ([]T, error) {
		list, err := convert(v)
		if len(list) == 0 {
			return nil, err
		}
		return list, err
	}
}

func readText(v *input.Value) (string, error) {
	text, err := v.Str()
	return strings.TrimSpace(text), err
}

// filledIn keeps an empty cell of a data set from standing for the default.
func filledIn(read func(*input.Value) (string, error)) func(*input.Value) (string, error) {
	return func(v *input.Value) (string, error) {
		text, err := read(v)
		if err == nil && strings.TrimSpace(text) == "" {
			err = v.Errorf("fill it in, or remove the key for the default", "is blank")
		}
		return text, err
	}
}

// readFolder drops the slash that people put after a folder's name.
func readFolder(v *input.Value) (string, error) {
	text, err := readText(v)
	if len(text) > 1 {
		text = strings.TrimSuffix(text, "/")
	}
	return text, err
}

// readWord reads one of a fixed set of words, in any letter case.
func readWord[T ~string](v *input.Value) (T, error) {
	text, err := v.Scalar()
	if err == nil && strings.TrimSpace(text) == "" {
		err = v.Errorf("give a value, or remove the key", "has no value")
	}
	return T(input.Fold(text)), err
}

// readWordOr reads a word whose default is stored as "". It takes false for off,
// because that is what tools for YAML 1.1 turn an unquoted off into.
func readWordOr(byDefault string) func(*input.Value) (string, error) {
	return func(v *input.Value) (string, error) {
		word, err := readWord[string](v)
		switch word {
		case byDefault:
			return "", err
		case "false":
			return "off", err
		}
		return word, err
	}
}

// readPermission respells a known permission, and keeps any other as written.
func readPermission(v *input.Value) (string, error) {
	text, err := readText(v)
	if word := input.Fold(text); slices.Contains(permissions, word) {
		return word, err
	}
	return text, err
}

// readSwitch reads a boolean whose default, true, is stored as nil.
func readSwitch(v *input.Value) (*bool, error) {
	on, err := v.Bool()
	if on {
		return nil, err
	}
	return &on, err
}

func readInt(v *input.Value) (int, error) {
	n, err := v.Int()
	if err == nil && (n > math.MaxInt32 || n < math.MinInt32) {
		err = v.Errorf("write a smaller number", "%d is too large", n)
	}
	return int(n), err
}

// readFloat reads a number, with infinity standing for most.
func readFloat(most float64) func(*input.Value) (float64, error) {
	return func(v *input.Value) (float64, error) {
		f, err := v.Float()
		if math.IsInf(f, 1) {
			return most, err
		}
		return f, err
	}
}
