package capability

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"sbx/internal/input"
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
	if got := Default().Summary(); got != want {
		t.Errorf("got\n%s", got)
	}
	got := parse(t, "permissions: [read_env, listen]\nresource_limits: {max_cost_usd: 0.00005}").Summary()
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
	if got, err := parse(t, "network_egress_rules: [{domain: a}]").Report(); err != nil || string(got) != want.String() {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestGrantsWarnAndDoNotRefuse(t *testing.T) {
	for text, want := range map[string]string{
		"user: nobody\npermissions: [read_env, spawn_subprocess]\ndenied_hosts: [a]\nfilesystem_config: {mode: none}": "",

		"network_egress_rules: [{domain: '*.a'}, {domain: api.openai.com}]\nmodel_providers: [openai]": "",

		"network_egress_rules: [{domain: 'https://a'}]":    `network_egress_rules: "https://a" matches no host and grants nothing; ` + patternHint,
		"network_egress_rules: [{domain: api.openai.com}]": "network_egress_rules: calls to api.openai.com get no key and are not metered; for both, add `model_providers: [openai]`",
		"tool_allowlist: [a]":                              "",
		"permissions: [listen]":                            "",
		"permissions: [exec_as_root]":                      "",
		"user: root\nimage: alpine":                        "",
		"permissions: [readenv]":                           `permissions: "readenv" is unknown and grants nothing; the nearest is read_env`,
	} {
		c := parse(t, text)
		if got := strings.Join(c.Warnings(), "\n"); got != want || c.Refusal() != nil {
			t.Errorf("%q: got %q and refusal %v", text, got, c.Refusal())
		}
	}
}

func TestRestrictionsRefuse(t *testing.T) {
	for text, want := range map[string]string{
		"image: alpine\nsandbox_tier: landlock":                            "image: the landlock tier cannot run a job in an image",
		"user: root\nsandbox_tier: process":                                "user: the process tier cannot run a job as another user",
		"filesystem_config: {denied_paths: [a]}\nsandbox_tier: landlock":   "filesystem_config.denied_paths: the landlock tier cannot enforce denied paths",
		"filesystem_config: {allow_hidden: false}\nsandbox_tier: process":  "filesystem_config.allow_hidden: the process tier cannot enforce the hiding of dot files",
		"process_config: {allow_subprocess: false}\nsandbox_tier: process": "process_config.allow_subprocess: the process tier cannot enforce a ban on new processes",
		"denied_hosts: [a]\nsandbox_tier: process":                         "denied_hosts: the process tier cannot enforce denied hosts",
		"filesystem_config: {mode: none}\nsandbox_tier: process":           "filesystem_config.mode: the process tier cannot enforce mode none",

		"network_egress_rules: [{domain: a}]\nsandbox_tier: process":  "network_egress_rules: the process tier cannot enforce egress rules",
		"network_egress_rules: [{domain: a}]\nsandbox_tier: landlock": "network_egress_rules: the landlock tier cannot give a job a network",
		"model_providers: [a]\nsandbox_tier: landlock":                "model_providers: the landlock tier cannot give a job a network",
	} {
		err := parse(t, text).Refusal()
		if err == nil || err.Error() != "cap.yaml, line 1: "+want || input.HintOf(err) == "" {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestInherit(t *testing.T) {
	plain := strings.Fields("HOME KEYBOARD LANG MAX_TOKENS MONKEY OLDPWD PATH PWD TOKENIZERS_PARALLELISM")
	withheld := append(strings.Fields(`OPENAI_API_KEY DB_SECRET GITHUB_TOKEN DB_PASSWORD SERVICE_CREDENTIAL AWS_REGION
		AZURE_X GCP_X OPENAI_API_BASE ANTHROPIC_X api_key Github_Token TOKEN APIKEY PGPASSWORD MYSQL_PWD GH_PAT
		GOOGLE_APPLICATION_CREDENTIALS SERVICE_KEY_2 npm_config__authToken SBX_SERVER
		PYTHONPATH ld_preload NODE_OPTIONS BASH_ENV`), "", "A B")
	caller := map[string]string{}
	for _, name := range slices.Concat(plain, withheld) {
		caller[name] = "value of " + name
	}
	for text, want := range map[string][]string{
		"env_allowlist: [PATH]":                                                       nil,
		"permissions: [read_env]":                                                     plain,
		"permissions: [read_env]\nenv_allowlist: []":                                  nil,
		"permissions: [read_env]\nenv_allowlist: [PATH, PYTHONPATH, LD_PRELOAD]":      {"PATH", "PYTHONPATH"},
		"permissions: [read_env]\nenv_allowlist: [OPENAI_API_KEY, PATH, lang, UNSET]": {"PATH"},
	} {
		env := parse(t, text).Inherit(caller)
		if got := slices.Sorted(maps.Keys(env)); !slices.Equal(got, want) || want != nil && env["PATH"] != "value of PATH" {
			t.Errorf("%q: got %v", text, env)
		}
	}
}

func TestSettable(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "process_config: {allow_subprocess: false}": true, "default_action: deny": true,
		"name: p": false, "process_config: {denied_commands: [rm]}": false, "process_config: {allow_shell: false}": false,
	} {
		c := parse(t, text)
		if got := c.Settable("Node_Options"); got.Allowed != want || got.Reason == "" || !c.Settable("API_KEY").Allowed {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func TestMachineBound(t *testing.T) {
	for name, want := range map[string]bool{
		"PATH": true, "Path": true, "HOME": true, "TMPDIR": true, "XDG_RUNTIME_DIR": true, "LD_PRELOAD": true,
		"LANG": false, "APP_MODE": false, "MY_PATH": false, "HOMEWORK": false,
	} {
		if MachineBound(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
