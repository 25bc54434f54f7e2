package azure

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"sbx/internal/input"
	"sbx/internal/tiers"
)

// refuses checks that an error is a refusal that has some words, and a hint.
func refuses(t *testing.T, err error, words string) {
	t.Helper()
	if refusal, ok := errors.AsType[*tiers.Refusal](err); !ok || !strings.Contains(refusal.Reason, words) || input.HintOf(err) == "" {
		t.Errorf("got %v, want a refusal about %s", err, words)
	}
}

func rules(domains ...string) string {
	var all []string
	for _, domain := range domains {
		all = append(all, fmt.Sprintf("{domain: %q, rate_limit_per_min: 1000000000}", domain))
	}
	return "network_egress_rules: [" + strings.Join(all, ", ") + "]\n"
}

func TestASandboxHasASizeThatTheServiceDocuments(t *testing.T) {
	for limits, want := range map[string]string{
		"":                                  "{1000m 2048Mi}",
		"max_memory_mb: 1792":               "{1000m 2048Mi}",
		"max_memory_mb: 1793":               "{2000m 4096Mi}",
		"max_disk_mb: 30000":                "{2000m 4096Mi}",
		"max_cpus: 1, max_memory_mb: 2048":  "{1000m 2048Mi}",
		"max_cpus: 8":                       "{2000m 4096Mi}",
		"max_cpus: 1.9":                     "{1000m 2048Mi}",
		"max_cpus: 0.5":                     "{500m 1024Mi}",
		"max_cpus: 0.3, max_memory_mb: 256": "{250m 512Mi}",
	} {
		request, err := requestFor(tiers.Spec{Capability: parse(t, "resource_limits: {"+limits+"}")}, DefaultDisk)
		if got := fmt.Sprint(request.Resources); err != nil || got != want {
			t.Errorf("%s: got %s, %v", limits, got, err)
		}
	}
}

func TestWhatTheServiceCannotEnforceIsRefusedByItsKey(t *testing.T) {
	for file, key := range map[string]string{
		"resource_limits: {max_cpus: 0.2}":                      "resource_limits.max_cpus",
		"resource_limits: {max_cpus: 0.25, max_memory_mb: 513}": "resource_limits.max_memory_mb",
		"resource_limits: {max_memory_mb: 4097}":                "resource_limits.max_memory_mb",
		"resource_limits: {max_disk_mb: 40000}":                 "resource_limits.max_disk_mb",
		"filesystem_config: {mode: read_write}":                 "filesystem_config.mode",
		"network_egress_rules: [{domain: example.test}]":        "network_egress_rules[0].rate_limit_per_min",
		rules("example.test", "api-*.example.test"):             "network_egress_rules[1].domain",
		rules("192.0.2.1"):                                      "network_egress_rules[0].domain",
		rules("*") + "denied_hosts: [192.0.2.0/24]":             "denied_hosts",
	} {
		_, err := requestFor(tiers.Spec{Capability: parse(t, file)}, DefaultDisk)
		refuses(t, err, key)
	}
}

func TestThePolicyHasDenialsFirstAndSpellsOutEachApex(t *testing.T) {
	for file, want := range map[string]string{
		"denied_hosts: [192.0.2.0/24]":                                   "[]",
		rules("*.A.test", "a.test"):                                      "[{*.a.test Allow} {a.test Allow}]",
		rules("*", "x.b.test") + `denied_hosts: ["*.b.test", "c.test."]`: "[{*.b.test Deny} {b.test Deny} {c.test Deny} {* Allow}]",
	} {
		policy, err := policyFor(parse(t, file))
		if got := fmt.Sprint(policy.Hosts); err != nil || got != want || policy.Default != "Deny" || policy.Inspection != "Full" {
			t.Errorf("%s: got %+v, %v", file, policy, err)
		}
	}
}

func TestBadSettingsAreRefusedByTheirFlags(t *testing.T) {
	good := Config{Subscription: "1-2", ResourceGroup: "evals", SandboxGroup: "jobs", Region: "westus2"}
	const want = "https://management.westus2.azuredevcompute.io/subscriptions/1-2/resourceGroups/evals/sandboxGroups/jobs/sandboxes"
	if group, err := good.withDefaults().group(); err != nil || group.URL().String() != want {
		t.Errorf("got %+v, %v", group, err)
	}
	for words, spoil := range map[string]func(*Config){
		"needs --azure-subscription": func(c *Config) { c.Subscription = "" },
		"--azure-resource-group":     func(c *Config) { c.ResourceGroup = ".." },
		"--azure-sandbox-group":      func(c *Config) { c.SandboxGroup = "a/b" },
		"--azure-disk":               func(c *Config) { c.Disk = "a disk" },
		"needs --azure-region":       func(c *Config) { c.Region = "" },
		"--azure-region cannot":      func(c *Config) { c.Region = "example.test/" },
		"--azure-endpoint":           func(c *Config) { c.Endpoint = "http://127.0.0.1" },
	} {
		bad := good
		spoil(&bad)
		_, err := bad.withDefaults().group()
		refuses(t, err, words)
	}
}

func TestAProxyOfTheServiceIsKeptFromTheLoopback(t *testing.T) {
	path, env := environment(map[string]string{"PATH": "/opt/bin", "https_proxy": "http://proxy.test", "no_proxy": "own.test"})
	if got := fmt.Sprint(path, env); got != "/opt/binmap[NO_PROXY:localhost,127.0.0.1,own.test https_proxy:http://proxy.test no_proxy:localhost,127.0.0.1,own.test]" {
		t.Errorf("got %s", got)
	}
}
