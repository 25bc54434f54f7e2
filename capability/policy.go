package capability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/internal/predicate"
)

// policyKeys are those of an Agent Governance Toolkit policy document that no capability file has.
var policyKeys = []string{"version", "name", "description", "defaults", "network_allowlist", "sandbox_mounts", "inherit", "scope"}

// sharedKeys may be in either. The toolkit has no code_scan, but its documents could not lift the scan otherwise.
var sharedKeys = []string{"rules", "tool_allowlist", "code_scan"}

// isPolicy reports whether v has keys that only a policy document has, and none
// that only a capability file or a batch file has.
func isPolicy(v *input.Value) bool {
	has := func(key string) bool { return v.Get(key) != nil }
	ours := func(key string) bool { return has(key) && !slices.Contains(sharedKeys, key) }
	return slices.ContainsFunc(policyKeys, has) &&
		!slices.ContainsFunc(keysOf(Default().fields()), ours) && !has("job") && !has("jobs")
}

// A policyReader lays a policy document over a capability.
type policyReader struct {
	c       *Capability
	hosts   []string
	network string   // defaults.network_default
	unused  []string // dotted keys
	newer   bool     // it has a key of the toolkit's version 5
}

// readPolicy stores in c what the policy document v states, and notes the places.
func (c *Capability) readPolicy(v *input.Value) error {
	p := policyReader{c: c}
	c.Policy, c.remarks = "", slices.Clone(c.remarks)
	// A policy has no key for CPU time, so its author could not raise the default.
	if !c.Stated("resource_limits.max_cpu_seconds") && c.Limits.MaxCPUSeconds == Default().Limits.MaxCPUSeconds {
		c.Limits.MaxCPUSeconds = Unlimited
	}
	if err := p.read(v, p.fields(), "inherit", "scope"); err != nil {
		return err
	}
	c.Policy = cmp.Or(strings.TrimSpace(c.Policy), "unnamed")
	p.storeNetwork()
	if len(p.unused) > 0 {
		p.remark(v, "sbx does not use "+strings.Join(p.unused, ", "))
	}
	if p.newer && !c.Stated("default_action") {
		p.remark(v, "what no rule matches is allowed, though version 5 of the toolkit denies it; state defaults.action")
	}
	return nil
}

func (p *policyReader) remark(v *input.Value, text string) {
	p.c.remarks = append(p.c.remarks, v.File+": "+text)
}

func (p *policyReader) fields() []field {
	c, label := p.c, optional((*input.Value).Scalar)
	return []field{
		into("version", new(string), label),
		into("name", &c.Policy, label),
		into("description", new(string), label),
		{"defaults", func(v *input.Value) error {
			return p.read(v, p.defaults(), "max_tokens", "max_tool_calls", "confidence_threshold")
		}},
		p.as("network_egress_rules", into("network_allowlist", &p.hosts, listOf(readHost))),
		p.as("tool_allowlist", into("tool_allowlist", &c.ToolAllowlist, nilIfEmpty(listOf(readText)))),
		p.as("rules", into("rules", &c.Rules, nilIfEmpty(listOf(p.readRule)))),
		p.as("code_scan", into("code_scan", &c.CodeScan, optional(readWordOr("")))),
		unlessNull(field{"sandbox_mounts", func(v *input.Value) error {
			p.newer = true
			return p.read(v, []field{p.mount("input_dir", "/input", false), p.mount("output_dir", "/output", true)})
		}}),
	}
}

func (p *policyReader) defaults() []field {
	l := &p.c.Limits
	return []field{
		p.as("default_action", field{"action", func(v *input.Value) error {
			action, err := readOneOf("action", actions...)(v)
			if p.c.DefaultAction = action; action == "allow" {
				p.c.DefaultAction = ""
			}
			return err
		}}),
		p.as("network_egress_rules", into("network_default", &p.network, readOneOf("value", "allow", "deny"))),
		unlessNull(p.as("resource_limits.max_cpus", into("max_cpu", &l.MaxCPUs, bounded(readFloat(mostCPUs), leastCPUs, mostCPUs)))),
		unlessNull(p.as("resource_limits.max_memory_mb", into("max_memory_mb", &l.MaxMemoryMB, bounded((*input.Value).Int, 1, Unlimited)))),
		unlessNull(p.as("resource_limits.timeout_seconds", into("timeout_seconds", &l.TimeoutSeconds, (*input.Value).Seconds))),
	}
}

// as makes a field count as stating a capability's dotted key.
func (p *policyReader) as(key string, f field) field {
	return field{f.key, func(v *input.Value) error {
		maps.DeleteFunc(p.c.stated, func(k string, _ place) bool { return strings.HasPrefix(k, key+".") })
		p.c.stated[key] = place{v.File, v.Line}
		p.c.note(key+".", v)
		return f.read(v)
	}}
}

// mount returns the field that puts a host folder at a path, in place of any that is there.
func (p *policyReader) mount(key, at string, writable bool) field {
	return unlessNull(field{key, func(v *input.Value) error {
		host, err := filledIn(readHostPath)(v)
		mounts := slices.Clone(p.c.Filesystem.Mounts)
		i := slices.IndexFunc(mounts, func(m Mount) bool { return m.Path == at })
		if i < 0 {
			i, mounts = len(mounts), append(mounts, Mount{})
		}
		mounts[i], p.c.Filesystem.Mounts = Mount{Host: host, Path: at, Writable: writable}, mounts
		entry := "." + strconv.Itoa(i)
		for _, part := range []string{"", entry + ".host", entry + ".path", entry + ".writable"} {
			p.c.stated["filesystem_config.mounts"+part] = place{v.File, v.Line}
		}
		return err
	}})
}

// storeNetwork replaces the egress rules, if the document says anything of them.
func (p *policyReader) storeNetwork() {
	if p.hosts == nil && p.network == "" {
		return
	}
	if p.network == "allow" {
		p.hosts = append(p.hosts, "*")
	}
	p.c.Egress = []EgressRule{}
	for _, host := range p.hosts {
		p.c.Egress = append(p.c.Egress, EgressRule{Domain: host, Ports: []int{}, RateLimitPerMin: Unlimited})
	}
}

func (p *policyReader) readRule(v *input.Value) (rule Rule, err error) {
	if _, err := v.Entries(); err != nil {
		return rule, err
	}
	if err := v.Require("name", "condition", "action"); err != nil {
		return rule, input.WithHint(err, "write each rule as {name: ..., condition: {field: ..., operator: ..., value: ...}, action: ...}")
	}
	narrowing := []string{"dynamic_condition", "conditions", "enabled"}
	fields := slices.DeleteFunc(rule.fields(), func(f field) bool { return f.key == "override" })
	if err := p.read(v, fields, append(narrowing, "override", "description")...); err != nil {
		return rule, err
	}
	p.newer = p.newer || v.Get("dynamic_condition") != nil
	for _, key := range narrowing {
		entry := v.Get(key)
		if entry == nil || entry.Kind == input.Null {
			continue
		}
		if on, _ := entry.Bool(); on { // enabled: true narrows nothing
			continue
		}
		if predicate.Permits(rule.Action) {
			return rule, entry.Errorf("remove the key or the rule", "sbx does not use this key, and without it the rule would allow more than it says")
		}
		p.remark(v, fmt.Sprintf("the rule %s refuses whatever its %s says", input.Quote(rule.Name), key))
	}
	return rule, nil
}

var listIndex = lazy.Regexp(`\.\d+\.`)

// read stores the entries of the mapping v that have a field, and notes the rest
// as unused. Of those, one that is not known to be harmless must not look like a restriction.
func (p *policyReader) read(v *input.Value, fields []field, harmless ...string) error {
	entries, err := v.Entries()
	if err != nil {
		return err
	}
	keys := keysOf(fields)
	for _, entry := range entries {
		if i := slices.Index(keys, entry.Key); i >= 0 {
			err = fields[i].read(entry)
		} else {
			if !slices.Contains(harmless, entry.Key) {
				err = p.lostRestriction(entry, keys)
			}
			if name := listIndex().ReplaceAllString(entry.Path(), ".*."); len(p.unused) < mostUnused && !slices.Contains(p.unused, name) {
				p.unused = append(p.unused, name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mostUnused bounds the keys that a warning names.
const mostUnused = 50

var forbidding = lazy.Regexp(`(^|_)(deny|denied|block|forbid|disallow|blacklist)`)

// lostRestriction returns an error if an unknown key is a slip for one that sbx
// acts on, is such a key in the wrong place, or by its name forbids something.
func (p *policyReader) lostRestriction(entry *input.Value, here []string) error {
	word := input.Fold(entry.Key)
	resembles := func(key string) bool { return nearly(word, key) }
	if i := slices.IndexFunc(here, resembles); i >= 0 {
		return entry.Errorf("correct it, or remove it", "unknown key; the nearest known key is %s", here[i])
	}
	if slices.Contains(here, "condition") { // a rule's other keys describe it
		return nil
	}
	elsewhere := slices.Concat(keysOf(p.defaults()), keysOf(p.c.fields()), keysOf(p.c.Limits.fields()), []string{"network_allowlist"})
	if slices.ContainsFunc(elsewhere, resembles) || forbidding().MatchString(word) {
		return entry.Errorf("the keys here are "+strings.Join(here, ", ")+"; for other restrictions, write rules or a capability file",
			"sbx does not use this key here, and it looks like a restriction")
	}
	return nil
}

// nearly reports whether a word is a key, its first words, or the key with one slip of the hand.
func nearly(word, key string) bool {
	if strings.HasPrefix(key, word+"_") && len(word) > len(key)/3 {
		return true
	}
	for word != "" && key != "" && word[0] == key[0] {
		word, key = word[1:], key[1:]
	}
	for word != "" && key != "" && word[len(word)-1] == key[len(key)-1] {
		word, key = word[:len(word)-1], key[:len(key)-1]
	}
	swapped := len(word) == 2 && len(key) == 2 && word[0] == key[1] && word[1] == key[0]
	return len(word) <= 1 && len(key) <= 1 || swapped
}

// unlessNull makes a key with no value leave things as they are.
func unlessNull(f field) field {
	return field{f.key, func(v *input.Value) error {
		if v.Kind == input.Null {
			return nil
		}
		return f.read(v)
	}}
}

// The readers below judge a value too: Validate would name a capability's key, not the document's.

func readHost(v *input.Value) (string, error) {
	host, err := readText(v)
	return host, cmp.Or(err, v.Wrap(notBlank("a host", host)))
}

func readOneOf(what string, known ...string) func(*input.Value) (string, error) {
	return func(v *input.Value) (string, error) {
		word, err := readWord[string](v)
		return word, cmp.Or(err, v.Wrap(oneOf(what, word, known)))
	}
}

func bounded[T int64 | float64](read func(*input.Value) (T, error), least, most T) func(*input.Value) (T, error) {
	return func(v *input.Value) (T, error) {
		n, err := read(v)
		return n, cmp.Or(err, v.Wrap(input.Within(n, least, most)))
	}
}
