package decide

import (
	"fmt"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/internal/input"
)

func TestGrantsWarnAndDoNotRefuse(t *testing.T) {
	for text, want := range map[string]string{
		"user: nobody\npermissions: [read_env, spawn_subprocess]\ndenied_hosts: [a]\nfilesystem_config: {mode: none}": "",

		"network_egress_rules: [{domain: '*.a'}, {domain: api.openai.com}]\nmodel_providers: [openai]": "",

		"network_egress_rules: [{domain: 'https://a'}]":    `network_egress_rules: "https://a" matches no host and grants nothing; write a host such as example.com or *.example.com, in ASCII and with no scheme, port or path; or an address or CIDR range`,
		"network_egress_rules: [{domain: api.openai.com}]": "network_egress_rules: calls to api.openai.com get no key and are not metered; for both, add `model_providers: [openai]`",
		"tool_allowlist: [a]":                              "",
		"permissions: [listen]":                            "",
		"permissions: [exec_as_root]":                      "",
		"user: root\nimage: alpine":                        "",
		"permissions: [readenv]":                           `permissions: "readenv" is unknown and grants nothing; the nearest is read_env`,
	} {
		c := parse(t, text)
		if got := strings.Join(c.Warnings(), "\n"); got != want || Refusal(c) != nil {
			t.Errorf("%q: got %q and refusal %v", text, got, Refusal(c))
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
		err := Refusal(parse(t, text))
		if err == nil || err.Error() != "cap.yaml, line 1: "+want || input.HintOf(err) == "" {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestOnlyATierWithMountsTakesThem(t *testing.T) {
	c := parse(t, "filesystem_config: {mounts: [{host: /a, path: /a}]}")
	if Refusal(c) != nil || c.Warnings() != nil {
		t.Errorf("got %v and %q", Refusal(c), c.Warnings())
	}
	for _, tier := range []capability.Tier{capability.TierLandlock, capability.TierProcess} {
		want := fmt.Sprintf("cap.yaml, line 1: filesystem_config.mounts: the %s tier cannot mount host paths", tier)
		if err := Refusal(c.WithTier(tier)); err == nil || err.Error() != want || input.HintOf(err) == "" {
			t.Errorf("%s: got %v", tier, err)
		}
	}
}
