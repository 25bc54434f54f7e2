package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sbx/internal/azuretest"
	"sbx/internal/testbed"
	"sbx/jobs"
)

// researchPolicy has the keys of the policy in the Agent Governance Toolkit's manual.
const researchPolicy = `name: research
version: "2"
defaults: {action: allow, max_cpu: 1.0, max_memory_mb: 2048, timeout_seconds: 900, network_default: deny}
network_allowlist: [good.test, "*.wild.test"]
tool_allowlist: [fetch_arxiv]
rules:
  - {name: no-shell, condition: {field: code, operator: contains, value: subprocess}, action: deny, priority: 100, message: no shelling out}
`

const researchTools = "tools: [{name: fetch_arxiv, command: [sed, 's/cs/results for cs/']}, {name: hidden, command: [touch, called]}]"

// research goes through that manual's example. prelude defines get(host) and tool(name), which return text.
func (w *world) research(tier, prelude string, flags ...string) box {
	b := w.inBackground().create(researchPolicy, append(flags, "--tier", tier, "--tools", w.write("tools.yaml", researchTools))...)
	equal(w, "a snippet", w.ok("exec", b.id, "--code", "print('hello')"), "hello\n")
	w.expect(w.sbx("exec", b.id, "--code", "import subprocess"), 125, "Policy denied: no shelling out")
	r := b.result("--code", prelude+`
for host in "good.test", "wild.test", "a.wild.test", "other.test": print(get(host))
print(tool("fetch_arxiv"), tool("hidden"))`)
	equal(w, "hosts and tools", r.Stdout+r.Stderr, "200\n200\n200\n403\nresults for cs.CL refused\n")
	contains(w, "refusals", fmt.Sprint(r.Refusals), "other.test", "hidden")
	equal(w, "the hidden tool ran", w.sh("test -e called").code, 1)
	contains(w, "the audit log", fmt.Sprint(w.audit("--sandbox", b.id, "--denied")), "other.test", "hidden", "no shelling out")
	equal(w, "a timeout", b.result("--timeout", "1", "--code", "while True: pass").Status, jobs.Timeout)

	equal(w, "what it takes to go on, in a snippet's figures", b.result("--code", "1").Usage.CPUSeconds < 1, true)

	w.ok("cp", w.write("in.txt", "in"), b.id+":in.txt")
	w.ok("exec", b.id, "--code", "n = 1; open('out.txt', 'w').write(open('in.txt').read() + 'out')")
	w.ok("checkpoint", "save", b.id, "step-1")
	w.ok("exec", b.id, "--code", "n = 2; open('out.txt', 'w').write('changed')")
	w.ok("checkpoint", "restore", b.id, "step-1")
	w.ok("cp", b.id+":out.txt", "out.txt")
	equal(w, "a file from the checkpoint", w.read("out.txt"), "inout")
	return b
}

// snippetJobs has each verdict that a snippet can get by itself.
func (w *world) snippetJobs(flags ...string) {
	code := func(id, text string, more job) job {
		more["id"], more["language"], more["code"] = id, "python", text
		return more
	}
	w.write("patient.yaml", patient)
	results := w.submit(1, append(flags, "--config", "patient.yaml", w.batch("snippets",
		code("files", "open('out', 'w').write(input() + open('a/f').read()); print('done')", job{"stdin": "in", "files": job{"a/f": "file"}, "artifacts": "out", "expect_stdout": "done"}),
		code("fails", "raise SystemExit(3)", job{}),
		code("time", "import time; time.sleep(600)", job{"timeout": 1}),
		code("cpu", "while True: pass", job{"capability": limits(job{"max_cpu_seconds": 0.5})}),
		code("memory", "import time; held = b'x' * (99 << 20); time.sleep(600)", job{"capability": limits(job{"max_memory_mb": 48})}),
		code("disk", "import time\nfor i in range(3): open(str(i), 'wb').write(bytes(600_000))\ntime.sleep(600)", job{"capability": limits(job{"max_disk_mb": 1})}),
	))...)
	equal(w, "verdicts", each(results, func(r jobs.Result) string { return verdictOf(r) + ";" }),
		"completed; failed; timeout; killed cpu; killed memory; killed disk;")
	w.ok("artifacts", "snippets", "files", "--to", "got")
	equal(w, "the artifact", w.sh("cat $(find got -name out)").stdout, "infile")
}

func (w *world) hyperlight() (flags []string) {
	flags = []string{"--hyperlight-python", cmp.Or(os.Getenv("SBX_TEST_HYPERLIGHT_PYTHON"), "python3")}
	if got := w.sbx(append([]string{"run", "--tier", "hyperlight", "--code", "1"}, flags...)...); got.code != 0 {
		testbed.Lacking(w.T, "hyperlight", got.stderr)
	}
	return flags
}

func TestHyperlight(t *testing.T) {
	asEachUser(t, func(w *world) {
		flags, o, v := w.hyperlight(), w.origin(), w.vendor("")
		o.flags = append(o.flags, "--resolve", "wild.test=127.0.0.1", "--resolve", "a.wild.test=127.0.0.1")
		b := w.research("hyperlight", fmt.Sprintf(`
def get(host): return http_get(f"http://{host}:%d/")["status"]
def tool(name):
    try: return fetch_arxiv("cs.CL") if name == "fetch_arxiv" else call_tool(name)
    except RuntimeError: return "refused"`, o.plainPort), slices.Concat(flags, o.flags)...)
		equal(w, "a variable from the checkpoint", w.ok("exec", b.id, "--code", "print(n)"), "1\n")
		equal(w, "too much memory", verdictOf(w.create("resource_limits: {max_memory_mb: 16}", append(flags, "--tier", "hyperlight")...).result("--code", "b'x' * (64 << 20)")), "killed memory")
		w.expect(b.exec("true"), 125, "runs only snippets")
		w.ok("destroy", b.id)
		w.expect(w.sbx("exec", b.id, "--code", "1"), 125, "was destroyed")

		flags = append(flags, "--tier", "hyperlight")
		w.snippetJobs(flags...)
		results := w.submit(3, append(flags, "--providers", "providers.yaml", w.batch("more",
			job{"language": "python", "capability": job{"model_providers": []string{"openai"}}, "code": `
print(http_post("https://api.openai.com/v1/chat/completions", '{"model":"m","max_tokens":999,"messages":[]}')["body"])`},
			job{"language": "python", "from": "step-1", "code": "print(open('/input/out.txt').read())"},
			job{"language": "ruby", "code": "1"}))...)
		contains(w, "a model call", results[0].Stdout, "hello")
		equal(w, "calls, and whether they were metered", fmt.Sprint(len(v.calls()), results[0].Usage.TokensUsed > 0), "1 true")
		equal(w, "from a checkpoint", results[1].Stdout, "inout\n")
		contains(w, "another language", fmt.Sprint(results[2].Status, results[2].Hint), "error", "--hyperlight-guest")
	})
}

// azure starts the fake, with a command line tool that gives its token and leaves a trace of being asked.
func (w *world) azure() (_ *azuretest.Server, flags []string) {
	fake := azuretest.Start(w.T)
	script := fmt.Sprintf("#!/bin/sh\ntouch %s\necho '{\"accessToken\": %q, \"expires_on\": 4000000000}'\n", w.path("asked"), azuretest.Token)
	must(w.T, os.WriteFile(w.tools+"/az", []byte(script), 0o755))
	w.env = append(w.env, "AZURE_TOKEN_CREDENTIALS=AzureCLICredential", "SSL_CERT_FILE="+fake.CAFile, "AZURE_SUBSCRIPTION_ID="+azuretest.Subscription)
	return fake, []string{"--azure-endpoint", fake.URL, "--azure-resource-group", azuretest.ResourceGroup, "--azure-sandbox-group", azuretest.SandboxGroup}
}

func TestAzure(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	fake, flags := w.azure()
	for _, host := range []string{"good.test", "wild.test", "a.wild.test", "other.test"} {
		fake.Host(host, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}
	b := w.research("azure", `
import json, os, urllib.request as web
def get(host):
    try: return web.urlopen(f"http://{host}/").status
    except web.HTTPError as refusal: return refusal.code
def tool(name):
    try: return json.load(web.urlopen(os.environ["SBX_TOOLS_URL"] + "/" + name, b'"cs.CL"'))
    except web.HTTPError: return "refused"`, flags...)
	b.prints("65534 /workspace", "echo $(id -u) $PWD")
	w.ok("destroy", b.id)
	equal(w, "remote sandboxes after destroy", len(fake.Sandboxes()), 0)

	flags = append(flags, "--tier", "azure")
	w.snippetJobs(flags...)
	v := w.vendor("")
	results := w.submit(1, append(flags, "--providers", "providers.yaml", w.batch("graded", job{
		"setup": job{"shell": "echo 4 > a"}, "shell": "echo 2 >> a", "grader": job{"shell": `test "$(echo $(cat a))" = "4 2"`},
	}, job{
		"language": "python", "code": "import time; held = b'x' * (300 << 20); time.sleep(600)", "capability": limits(job{"max_cpus": 0.25, "max_memory_mb": 512}),
	}, job{
		"capability": job{"model_providers": []string{"openai"}}, "expect_stdout": "hello",
		"shell": ask + `post $OPENAI_BASE_URL/chat/completions '{"model":"m","max_tokens":999,"messages":[]}'`,
	}))...)
	equal(w, "a metered call", fmt.Sprint(results[2].Status, " ", len(v.calls()), results[2].Usage.TokensUsed > 0), "completed 1 true")
	equal(w, "a job with a set-up and a grader", verdictOf(results[0]), "completed")
	equal(w, "a job past the room of its size", verdictOf(results[1]), "killed memory")
	equal(w, "remote sandboxes after the batches", len(fake.Sandboxes()), 0)
}

func TestAzureIsOffUntilTheOperatorTurnsItOnAndItsOrphansAreSwept(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	fake, flags := w.azure()
	w.ok("doctor")
	w.ok(append([]string{"run"}, append(flags, "true")...)...)
	flags = append(flags, "--slots", "1")
	server := w.serve(flags...)
	w.until("a worker is there", func() bool { return strings.Contains(w.ok("workers"), "seccomp") })
	equal(w, "offered", strings.Contains(w.ok("workers"), "azure"), false)
	server.signal(syscall.SIGTERM)
	server.wait()
	equal(w, "whether an identity was looked for, and calls", fmt.Sprint(w.sh("test -e asked").code, fake.Calls()), "1 0")

	flags = append(flags, "--allow-tier", "azure")
	server = w.serve(flags...)
	w.until("it is offered", func() bool { return strings.Contains(w.ok("workers"), "azure") })
	w.create("sandbox_tier: azure")
	server.kill()
	equal(w, "left by a killed worker", len(fake.Sandboxes()), 1)
	w.serve(flags...)
	w.until("the orphan is deleted", func() bool { return len(fake.Sandboxes()) == 0 })
}

func TestHyperlightAndAzureRefuseWhatTheyCannotDoByItsKey(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	for _, c := range []struct{ tiers, text, key string }{
		{"hyperlight azure", "image: example.test/task", "image"},
		{"hyperlight azure", "user: root", "user"},
		{"hyperlight azure", "permissions: [exec_as_root]", "permissions"},
		{"hyperlight azure", "filesystem_config: {mode: read_write}", "filesystem_config.mode"},
		{"hyperlight azure", "filesystem_config: {denied_paths: [a]}", "filesystem_config.denied_paths"},
		{"hyperlight azure", "filesystem_config: {mounts: [{host: /usr, path: /mnt}]}", "filesystem_config.mounts"},
		{"hyperlight", "workdir: /app", "workdir"},
		{"azure", "process_config: {allow_subprocess: false}", "process_config.allow_subprocess"},
		{"azure", "network_egress_rules: [{domain: a.test, ports: [443]}]", "network_egress_rules[0].ports"},
		{"azure", "network_egress_rules: [{domain: a.test}]", "network_egress_rules[0].rate_limit_per_min"},
	} {
		for tier := range strings.FieldsSeq(c.tiers) {
			w.expect(w.sbx("run", "--tier", tier, "--config", w.write("c.yaml", c.text), "--code", "1"), 125, "c.yaml, line 1", c.key+": the "+tier+" tier cannot")
		}
	}
	w.expect(w.sbx("run", "--tier", "hyperlight", "true"), 125, "command: the hyperlight tier runs only snippets")
	w.expect(w.sbx("validate", w.batch("graded", job{"language": "py", "code": "1", "grader": job{"shell": "true"}, "capability": job{"sandbox_tier": "hyperlight"}})), 1, "grader.shell")
	w.expect(w.sbx("serve", "--hyperlight-python", "no-such-python"), 1, "there is no program no-such-python", "pip install")
	w.expect(w.sbx("run", "--tier", "hyperlight", "--hyperlight-guest", "cobol", "--code", "1"), 125, "--hyperlight-guest python or javascript")
}
