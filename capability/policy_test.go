package capability

import (
	"reflect"
	"strings"
	"testing"

	"sbx/internal/input"
)

const everyPolicyKey = `
version: "1.0"
name: research
description: Reads papers.
defaults: {action: deny, max_cpu: 0.5, max_memory_mb: 2048, timeout_seconds: 90, network_default: deny}
network_allowlist: [a.test, "*.b.test"]
tool_allowlist: [search]
sandbox_mounts: {input_dir: /srv/in, output_dir: /srv/out}
rules: [{name: r, condition: {field: f, operator: eq, value: 1}, action: allow, priority: 2, message: m}]
`

func TestAPolicyStandsForACapability(t *testing.T) {
	const cpu = "resource_limits: {max_cpu_seconds: .inf}\n"
	for _, c := range []struct{ policy, name, same string }{
		{everyPolicyKey, "research", `
resource_limits: {max_cpu_seconds: .inf, max_cpus: 0.5, max_memory_mb: 2048, timeout_seconds: 90}
network_egress_rules: [{domain: a.test, rate_limit_per_min: 1e9}, {domain: "*.b.test", rate_limit_per_min: 1e9}]
tool_allowlist: [search]
filesystem_config: {mounts: [{host: /srv/in, path: /input}, {host: /srv/out, path: /output, writable: true}]}
rules: [{name: r, condition: {field: f, operator: eq, value: 1}, action: allow, priority: 2, message: m}]
default_action: deny`},
		{"version: 1.0", "unnamed", cpu},
		{"name: lenient\ncode_scan: warn", "lenient", cpu + "code_scan: warn"},
		{`{"name": "", "defaults": {"action": "allow", "max_cpu": null, "max_memory_mb": null, "timeout_seconds": null}, "sandbox_mounts": null}`, "unnamed", cpu},
		{"defaults: {network_default: allow}", "unnamed", cpu + "network_egress_rules: [{domain: '*', rate_limit_per_min: 1e9}]"},
	} {
		want := values(parse(t, c.same))
		want.Policy = c.name
		if got := values(parse(t, c.policy)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", c.policy, got, want)
		}
	}
}

func TestAPolicyOverACapabilityChangesOnlyWhatItStates(t *testing.T) {
	const lower = `
resource_limits: {max_cpu_seconds: 30, max_memory_mb: 64}
network_egress_rules: [{domain: a.test}]
filesystem_config: {mounts: [{host: /a, path: /input}, {host: /b, path: /data}]}
default_action: deny`
	base := parse(t, lower)
	for policy, change := range map[string][]string{
		"defaults: {max_memory_mb: }":       nil,
		"defaults: {max_memory_mb: 128}":    {"64", "128"},
		"defaults: {action: allow}":         {"deny", "allow"},
		"defaults: {network_default: deny}": {"{domain: a.test}", ""},
		"network_allowlist: [b.test]":       {"a.test", "b.test, rate_limit_per_min: 1e9"},
		"sandbox_mounts: {input_dir: /c}":   {"/a,", "/c,"},
	} {
		want := values(parse(t, strings.NewReplacer(change...).Replace(lower)))
		want.Policy = "unnamed"
		if got, err := base.mergeText("policy.yaml", strings.NewReader(policy)); err != nil || !reflect.DeepEqual(values(got), want) {
			t.Errorf("%s: got %+v, %v", policy, got, err)
		}
	}
	if !reflect.DeepEqual(base, parse(t, lower)) {
		t.Error("the base changed")
	}
	if got, err := parse(t, "name: p").mergeText("job.yaml", strings.NewReader("user: root")); err != nil || got.Policy != "p" {
		t.Errorf("a capability over a policy: got %+v, %v", got, err)
	}
}

func ruleWith(action, more string) string {
	return "name: p\nrules:\n- {name: r, condition: {field: f, operator: eq, value: 1}, action: " + action + ", " + more + "}"
}

func TestUnusedKeysOfAPolicyWarn(t *testing.T) {
	for text, want := range map[string]string{
		"scope: a\nmetadata: {b: c}\ndefaults: {max_tokens: 1, max_tool_calls: 2}": "cap.yaml: sbx does not use scope, metadata, defaults.max_tokens, defaults.max_tool_calls",

		ruleWith("allow", "description: d, override: true, enabled: true"): "does not use rules.*.description, rules.*.override, rules.*.enabled",
		ruleWith("deny", "dynamic_condition: {type: day_of_week}"):         `the rule "r" refuses whatever its dynamic_condition says`,
		"sandbox_mounts: {input_dir: /a}":                                  "state defaults.action",
	} {
		if got := strings.Join(parse(t, text).Warnings(), "\n"); !strings.Contains(got, want) {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestFaultyPoliciesAreErrors(t *testing.T) {
	const lost = ": sbx does not use this key here, and it looks like a restriction"
	for text, want := range map[string]string{
		ruleWith("allow", "dynamic_condition: {type: day_of_week}"): "line 3: rules.0.dynamic_condition: sbx does not use this key, and without it",
		ruleWith("audit", "enabled: false"):                         "line 3: rules.0.enabled: sbx does not use this key, and without it",
		ruleWith("deny", "priorty: 9"):                              "line 3: rules.0.priorty: unknown key; the nearest known key is priority",
		ruleWith("warn", ""):                                        `line 3: rules.0.action: unknown action "warn"`,

		"name: p\nrules: [{name: r, action: allow, condition: {field: f, operator: eq, value: 1, and: x}}]": "line 2: rules.0.condition.and: unknown key",

		"name: p\nrule: []":                    "line 2: rule: unknown key; the nearest known key is rules",
		"name: p\nDefaults: {action: deny}":    "line 2: Defaults: unknown key; the nearest known key is defaults",
		"defaults: {actoin: deny}":             "line 1: defaults.actoin: unknown key; the nearest known key is action",
		"defaults: {max_memory: 1}":            "line 1: defaults.max_memory: unknown key; the nearest known key is max_memory_mb",
		"defaults: {max_cpu_seconds: 1}":       "line 1: defaults.max_cpu_seconds" + lost,
		"name: p\naction: deny":                "line 2: action" + lost,
		"name: p\nresource_limit: {}":          "line 2: resource_limit" + lost,
		"name: p\nnetwork_denylist: [a]":       "line 2: network_denylist" + lost,
		"defaults: {action: warn}":             `line 1: defaults.action: unknown action "warn"`,
		"defaults: {network_default: off}":     `line 1: defaults.network_default: unknown value "off"`,
		"defaults: {max_cpu: -1}":              "line 1: defaults.max_cpu: must be at least 0.01, got -1",
		"defaults: {max_memory_mb: 0}":         "line 1: defaults.max_memory_mb: must be at least 1, got 0",
		"defaults:":                            "line 1: defaults: must be a mapping",
		"network_allowlist: [' ']":             "line 1: network_allowlist.0: a host must not be blank",
		"sandbox_mounts: {input_dir: ~/input}": "line 1: sandbox_mounts.input_dir: ~ is not expanded",
	} {
		_, err := Parse("cap.yaml", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), invalidPrefix+": cap.yaml, "+want) || input.HintOf(err) == "" {
			t.Errorf("%s: got %v (%s)", text, err, input.HintOf(err))
		}
	}
}
