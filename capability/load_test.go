package capability

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"sbx/internal/input"
)

const everyKey = `
sandbox_tier: gvisor
image: python:3.12
user: root
workdir: /app
resource_limits: {max_memory_mb: 1, max_cpu_seconds: 2, max_cost_usd: 3, max_tokens: 4, timeout_seconds: 5,
  max_pids: 6, max_output_bytes: 7, max_disk_mb: 8, max_cpus: 9, cpu_shares: 10, reserve_memory_mb: 11}
network_egress_rules: [{domain: " a.test ", ports: [1, "65535"], rate_limit_per_min: 5}, {domain: "*"}]
denied_hosts: [b.test]
model_providers: [openai]
filesystem_config:
  mode: read_write
  writable_paths: [out]
  mounts: [{host: /data, path: /in, writable: yes}]
  denied_paths: ["*.pem"]
  allow_hidden: false
permissions: [read_env]
env_allowlist: []
process_config: {allow_subprocess: false, allow_shell: false, allowed_commands: [git], denied_commands: [rm]}
code_scan: off
audit_level: debug
tool_allowlist: [search]
rules: [{name: r, condition: {field: f, operator: in, value: [1, x]}, action: deny, priority: 2, message: m}]
default_action: deny
`

func parse(t *testing.T, text string) *Capability {
	t.Helper()
	c, err := Parse("cap.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// values returns c without its places.
func values(c *Capability) Capability {
	out := *c
	out.stated = nil
	return out
}

func TestEveryKeyIsRead(t *testing.T) {
	want := Capability{
		Tier: TierGVisor, Image: "python:3.12", User: "root", Workdir: "/app",
		Limits:      Limits{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11},
		Egress:      []EgressRule{{"a.test", []int{1, 65535}, 5}, {"*", []int{}, 60}},
		DeniedHosts: []string{"b.test"}, ModelProviders: []string{"openai"},
		Filesystem:  Filesystem{ReadWrite, []string{"out"}, []Mount{{"/data", "/in", true}}, []string{"*.pem"}, new(false)},
		Permissions: []string{"read_env"}, EnvAllowlist: []string{},
		Process:  Process{new(false), new(false), []string{"git"}, []string{"rm"}},
		CodeScan: "off", AuditLevel: "debug", ToolAllowlist: []string{"search"}, DefaultAction: "deny",
		Rules: []Rule{{Name: "r", Condition: Condition{"f", "in", json.RawMessage(`[1,"x"]`)}, Action: "deny", Priority: 2, Message: "m"}},
	}
	if got := values(parse(t, everyKey)); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestJSONRoundTrip(t *testing.T) {
	for _, text := range []string{"", everyKey, everyPolicyKey} {
		c := parse(t, text)
		wire, err := json.Marshal(c)
		var back Capability
		if err := errors.Join(err, json.Unmarshal(wire, &back), back.Validate()); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(back, values(c)) {
			t.Errorf("got  %+v\nwant %+v", back, values(c))
		}
	}
}

func TestSpellingsThatMeanTheSame(t *testing.T) {
	for _, c := range [][2]string{
		{"null", ""},
		{"sandbox_tier: Seccomp\nfilesystem_config: {mode: Read-Only, allow_hidden: true}", ""},
		{"image:\nuser:\nworkdir:\nenv_allowlist:\ncode_scan:\nresource_limits:\n  max_cpus:\n  reserve_memory_mb:", ""},
		{"process_config: {allow_shell: true, denied_commands: []}\nrules: []\ndefault_action: Allow\naudit_level: INFO", ""},
		{"\ufeffsandbox_tier: process\r\n\r\n", "sandbox_tier: process"},
		{`{"resource_limits": {"max_memory_mb": "256"}}`, "resource_limits: {max_memory_mb: 256}"},
		{"resource_limits: {max_memory_mb: 512.0, max_tokens: 100_000, timeout_seconds: 1m, max_cost_usd: 1e-1}", ""},
		{"resource_limits: {max_cpu_seconds: .inf, max_cpus: .inf}", "resource_limits: {max_cpu_seconds: 1e9, max_cpus: 10000}"},
		{"permissions: [READ_ENV]", "permissions: [read_env]"},
		{"workdir: /app/", "workdir: /app"},
		{"code_scan: false", "code_scan: off"},
	} {
		if got, want := values(parse(t, c[0])), values(parse(t, c[1])); !reflect.DeepEqual(got, want) {
			t.Errorf("%q:\n got %+v\nwant %+v", c[0], got, want)
		}
	}
}

func TestInvalidFiles(t *testing.T) {
	limit := func(entry string) string { return "resource_limits:\n  " + entry }
	const one, two = invalidPrefix + ": cap.yaml, line 1: ", invalidPrefix + ": cap.yaml, line 2: "
	for _, c := range [][2]string{
		{"- a", "capability file must be a YAML mapping, got list: cap.yaml, line 1"},
		{"words", "capability file must be a YAML mapping, got str: cap.yaml, line 1"},
		{"42", "capability file must be a YAML mapping, got int: cap.yaml, line 1"},
		{"user: a\nuser: b", "YAML parse error: cap.yaml, line 2: user: duplicate key, first given on line 1"},
		{"tier: seccomp", one + "tier: unknown key; the nearest known key is sandbox_tier"},
		{"sandbox_tier: secomp", one + `sandbox_tier: unknown tier "secomp"; the nearest is seccomp`},
		{"sandbox_tier:", one + "sandbox_tier: has no value"},
		{"resource_limits:", one + "resource_limits: must be a mapping, got no value"},
		{limit("max_memory: 1"), two + "resource_limits.max_memory: unknown key; the nearest known key is max_memory_mb"},
		{limit("max_memory_mb: 0"), two + "resource_limits.max_memory_mb: must be at least 1, got 0"},
		{limit("max_memory_mb: 256.5"), two + "resource_limits.max_memory_mb: must be a whole number, got 256.5"},
		{limit("max_memory_mb: 1e13"), two + "resource_limits.max_memory_mb: must be at most 1000000000, got 10000000000000"},
		{limit("max_memory_mb:"), two + "resource_limits.max_memory_mb: must be a whole number, got no value"},
		{limit("max_cpu_seconds: .nan"), two + "resource_limits.max_cpu_seconds: must be a number, got .nan"},
		{limit("max_cost_usd: 0"), two + "resource_limits.max_cost_usd: must be at least 0.000001, got 0"},
		{limit("max_tokens: -1"), two + "resource_limits.max_tokens: must be at least 1, got -1"},
		{limit("timeout_seconds: soon"), two + `resource_limits.timeout_seconds: "soon" is not a length of time`},
		{limit("max_output_bytes: 67108865"), two + "resource_limits.max_output_bytes: must be at most 67108864, got 67108865"},
		{limit("max_cpus: 0"), two + "resource_limits.max_cpus: must be at least 0.01, got 0"},
		{limit("cpu_shares: 10001"), two + "resource_limits.cpu_shares: must be at most 10000, got 10001"},
		{"network_egress_rules:\n- ports: [80]", two + "network_egress_rules.0.domain: is required"},
		{"network_egress_rules:\n- domain: ' '", two + "network_egress_rules.0.domain: domain must not be blank"},
		{"network_egress_rules:\n- {domain: a, ports: [65536]}", two + "network_egress_rules.0.ports: port 65536 is outside the valid range 1-65535"},
		{"network_egress_rules:\n- {domain: a, rate_limit_per_min: 0}", two + "network_egress_rules.0.rate_limit_per_min: must be at least 1, got 0"},
		{"filesystem_config:\n  writable_paths: [a]", two + "filesystem_config.writable_paths: writable_paths must be empty when mode is 'read_only'"},
		{"permissions: read_env", one + `permissions: must be a list, got "read_env"`},
		{"permissions: [1]", one + "permissions.0: must be text, got 1"},
		{"workdir: /", one + `workdir: must be a clean absolute path other than /, got "/"`},
		{"workdir: /a/../b", one + `workdir: must be a clean absolute path other than /, got "/a/../b"`},
		{"workdir: app", one + `workdir: must be a clean absolute path other than /, got "app"`},
		{"rules:\n- {name: r, action: deny, condition: {field: f, operator: equ, value: 1}}", two + `rules.0.condition.operator: unknown operator "equ"; the nearest is eq`},
		{"filesystem_config:\n  mode: append", two + `filesystem_config.mode: unknown mode "append"; the nearest is read_only`},
		{limit("max_cpu_seconds: 0"), two + "resource_limits.max_cpu_seconds: must be at least 0.001, got 0"},
		{limit("max_tokens: 0"), two + "resource_limits.max_tokens: must be at least 1, got 0"},
		{"network_egress_rules:\n- {domain: a, ports: [0]}", two + "network_egress_rules.0.ports: port 0 is outside the valid range 1-65535"},
		{"network_egress_rules:\n- {domain: a, ports: [-1]}", two + "network_egress_rules.0.ports: port -1 is outside the valid range 1-65535"},
		{"filesystem_config:\n  writable_paths: [a]\n  mode: none", two + "filesystem_config.writable_paths: writable_paths must be empty when mode is 'none'"},
		{"rules:\n- {name: r, action: deny, condition: {field: f, operator: eq, value: }}", two + "rules.0.condition.value: is required"},
		{"sandbox_tier: auto\nname: p", two + "name: unknown key; the nearest known key is image"},
	} {
		_, err := Parse("cap.yaml", []byte(c[0]))
		if err == nil || err.Error() != c[1] || input.HintOf(err) == "" {
			t.Errorf("%q:\n got %v (%s)\nwant %s", c[0], err, input.HintOf(err), c[1])
		}
	}
}

func TestTheLeastThatIsValid(t *testing.T) {
	want := values(Default())
	want.Limits.MaxTokens, want.Filesystem.Mode = 1, ReadWrite
	if got := values(parse(t, "resource_limits: {max_tokens: 1}\nfilesystem_config: {mode: read_write}")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestMisplacedKeysGetAHint(t *testing.T) {
	for text, want := range map[string]string{
		"max_memory_mb: 1": "indent max_memory_mb under resource_limits",
		"user: a\nname: p": "name is a key of a policy document, and a file cannot mix those with the keys of a capability file",
		"name: b\njob: {}": "this looks like a batch file; run it with `sbx submit`",
	} {
		if _, err := Parse("cap.yaml", []byte(text)); input.HintOf(err) != want {
			t.Errorf("%q: got hint %q", text, input.HintOf(err))
		}
	}
}

func TestLoadNamesWhatIsNotAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, want := range map[string]string{"no.yaml": "capability file not found: no.yaml", ".": "path is not a file: ."} {
		if _, err := Load(path); err == nil || err.Error() != want || input.HintOf(err) == "" {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestValidateRefusesBadValuesFromJSON(t *testing.T) {
	nan := Default()
	nan.Limits.MaxCPUSeconds = math.NaN()
	for want, c := range map[string]*Capability{
		`sandbox_tier: unknown tier ""; the nearest is seccomp`:            {},
		"resource_limits.max_cpu_seconds: must be at least 0.001, got NaN": nan,
	} {
		if err := c.Validate(); err == nil || err.Error() != invalidPrefix+": "+want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMergeKeepsTheLowerLayerAndItsPlaces(t *testing.T) {
	base := parse(t, "permissions: [read_env]\nresource_limits:\n  max_pids: 9\n  max_cpus: 2")
	over, err := input.Parse("file", "job.yaml", strings.NewReader("permissions: []\nresource_limits: {max_tokens: 7, max_cpus: }"))
	if err != nil {
		t.Fatal(err)
	}
	merged, err := base.Merge(over)
	if err != nil {
		t.Fatal(err)
	}
	if want := parse(t, "resource_limits: {max_pids: 9, max_tokens: 7}"); !reflect.DeepEqual(values(merged), values(want)) {
		t.Errorf("got %+v", merged)
	}
	if base.Limits.MaxTokens != 100_000 || base.Stated("resource_limits.max_tokens") || merged.Stated("resource_limits.max_cpus") {
		t.Error("the base changed, or a cleared key still counts as stated")
	}
	cause := input.WithHint(errors.New("no"), "hint")
	for key, want := range map[string]string{
		"resource_limits.max_pids": "cap.yaml, line 3: no", "resource_limits.max_tokens": "job.yaml, line 2: no",
		"sandbox_tier": "--tier: no", "image": "no",
	} {
		if err := merged.WithTier(TierAuto).Locate(key, cause); err.Error() != want || input.HintOf(err) != "hint" {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestParseTier(t *testing.T) {
	if got, err := ParseTier("gVisor"); got != TierGVisor || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := ParseTier("landlok"); err == nil || err.Error() != `unknown tier "landlok"; the nearest is landlock` {
		t.Errorf("got %v", err)
	}
}
