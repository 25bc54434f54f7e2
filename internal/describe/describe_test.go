package describe

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"sbx/capability"
)

func TestSummary(t *testing.T) {
	const want = `VALID
  sandbox_tier       : seccomp
  filesystem_mode    : read_only
  max_memory_mb      : 512
  max_cpu_seconds    : 30.0
  max_cost_usd       : 0.1
  max_tokens         : 100000
  egress_rules       : 0
  permissions        : (none)
`
	if got := Summary(capability.Default()); got != want {
		t.Errorf("got\n%s", got)
	}
	c := capability.Default()
	c.Permissions, c.Limits.MaxCostUSD = []string{"read_env", "listen"}, 0.00005
	got := Summary(c)
	if got != strings.NewReplacer("(none)", "read_env, listen", "0.1", "5e-05").Replace(want) {
		t.Errorf("got\n%s", got)
	}
}

func TestReport(t *testing.T) {
	const compact = `{"valid":true,"capability":{"sandbox_tier":"seccomp",
	"network_egress_rules":[{"domain":"a","ports":[],"rate_limit_per_min":60}],
	"filesystem_config":{"mode":"read_only","writable_paths":[],"mounts":[],"denied_paths":[],"allow_hidden":true},
	"resource_limits":{"max_memory_mb":512,"max_cpu_seconds":30.0,"max_cost_usd":0.1,"max_tokens":100000,
	"timeout_seconds":60.0,"max_pids":256,"max_output_bytes":262144,"max_disk_mb":1024,"max_cpus":null,
	"cpu_shares":100,"reserve_memory_mb":512},"permissions":[],"env_allowlist":null,
	"image":null,"user":null,"workdir":null,"denied_hosts":[],"model_providers":[],
	"process_config":{"allow_subprocess":true,"allow_shell":true,"allowed_commands":[],"denied_commands":[]},
	"code_scan":null,"audit_level":"info","tool_allowlist":[],"rules":[],"default_action":"allow"}}` + "\n"
	var want bytes.Buffer
	if err := json.Indent(&want, []byte(compact), "", "  "); err != nil {
		t.Fatal(err)
	}
	c := capability.Default()
	c.Egress = []capability.EgressRule{{Domain: "a", Ports: []int{}, RateLimitPerMin: 60}}
	if got, err := Report(c); err != nil || string(got) != want.String() {
		t.Errorf("got %s, %v", got, err)
	}
}
