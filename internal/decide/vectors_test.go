package decide

import (
	"strings"
	"testing"

	"sbx/capability"
)

// ask puts a question such as "read /etc/hosts" to a capability.
func ask(t *testing.T, c *capability.Capability, question string) Verdict {
	t.Helper()
	switch kind, target, _ := strings.Cut(question, " "); kind {
	case "url":
		return Reach(c, target)
	case "read", "write":
		return Access(c, target, kind == "write")
	case "inherit":
		_, kept := Inherit(c, map[string]string{target: ""})[target]
		return Verdict{kept, Inherits(c, target).Reason}
	case "set":
		return Settable(c, target)
	case "permit":
		return Verdict{c.Permits(target), "permissions"}
	case "run":
		verdict, _, err := CommandLine(c, target, nil)
		if err == nil {
			return verdict
		}
	}
	t.Fatalf("cannot ask %q", question)
	return Verdict{}
}

// expect checks two lists of questions, which are separated by ", ".
func expect(t *testing.T, name any, config, allowed, denied string) {
	t.Helper()
	c := parse(t, config)
	for want, questions := range map[bool]string{true: allowed, false: denied} {
		for question := range strings.SplitSeq(questions, ", ") {
			if question == "" {
				continue
			}
			if got := ask(t, c, question); got.Allowed != want || got.Reason == "" {
				t.Errorf("%v: %s: got %+v", name, question, got)
			}
		}
	}
}

func egress(rules string) string { return "network_egress_rules: [" + rules + "]\n" }

func files(keys string) string { return "filesystem_config: {" + keys + "}\n" }

// TestDecisionVectors holds the decisions of aumai-sandbox, agent-sandbox and the
// Agent Governance Toolkit, with their settings put in sbx's keys. A comment says
// where sbx differs. Some rows ask more, so that no fixed answer passes.
func TestDecisionVectors(t *testing.T) {
	var (
		openAI, wildcard = egress("{domain: api.openai.com, ports: [443]}"), egress("{domain: '*.openai.com'}")
		high, anyHost    = egress("{domain: api.example.com, ports: [8443]}"), egress("{domain: '*'}")
		example          = egress("{domain: example.com, ports: [443]}")
		work             = files("mode: read_write, writable_paths: [/tmp/agent_work, /srv/agent_work]")
		home             = "mounts: [{host: /home/user, path: /home/user}]"
		env              = "permissions: [read_env]\n"
	)
	vectors := []struct {
		number                  int
		config, allowed, denied string
	}{
		{1, "", "", "url https://api.openai.com/v1"},
		{2, openAI, "url https://api.openai.com/v1/chat", ""},
		{3, openAI, "", "url http://api.openai.com/v1"},
		{4, openAI, "", "url https://evil.com/steal"},
		{5, openAI, "", "url not_a_url, url api.openai.com:443"},
		{6, openAI, "url https://API.OPENAI.COM", ""},
		{7, wildcard, "url https://openai.com", ""},
		{8, wildcard, "url https://api.v2.openai.com", ""},
		{9, wildcard, "", "url https://nopenai.com"},
		{10, egress("{domain: trusted.internal, ports: []}"), "url http://trusted.internal, url https://trusted.internal", ""},
		{11, high, "url https://api.example.com:8443/endpoint", ""},
		{12, high, "", "url https://api.example.com:9999/endpoint"},
		{13, egress("{domain: '*.example.com', ports: [21]}, {domain: any.test}"),
			"url ftp://files.example.com/pub, url custom://any.test/path", "url custom://example.com/path, url http://files.example.com"},
		{14, "", "", "url tcp://example.com:80"},
		{15, egress("{domain: '*.github.com'}, {domain: api.openai.com}"), "url tcp://raw.github.com:443", ""},
		{16, anyHost + "denied_hosts: ['*.malware.com']", "url tcp://example.com:80", "url tcp://download.malware.com:80"},
		{17, egress("{domain: '*', ports: [80, 443]}"), "url tcp://example.com:80", "url tcp://example.com:22"},
		// There is no switch for localhost: "*" is any public host.
		{18, anyHost, "url tcp://example.com:8080", "url tcp://127.0.0.1:8080, url tcp://localhost:8080"},
		// A job may bind its private loopback. Connections come in only with the permission listen.
		{19, anyHost, "", "permit listen"},
		{20, env, "", "inherit OPENAI_API_KEY, inherit DB_SECRET, inherit GITHUB_TOKEN, inherit DB_PASSWORD, inherit SERVICE_CREDENTIAL"},
		{21, env, "", "inherit AWS_ACCESS_KEY_ID, inherit AZURE_CLIENT_SECRET, inherit GCP_SERVICE_ACCOUNT, inherit OPENAI_API_BASE, inherit ANTHROPIC_API_KEY"},
		{22, env, "inherit PATH, inherit HOME, inherit LANG", ""},
		{23, env + "env_allowlist: [PATH, LANG]", "inherit PATH, inherit LANG", "inherit HOME, inherit APP_MODE"},
		{24, env + "env_allowlist: [OPENAI_API_KEY, PATH]", "inherit PATH", "inherit OPENAI_API_KEY"},
		// Adjusted: not even the six are inherited, as the default environment is the sandbox's own.
		{25, "env_allowlist: [PATH, HOME]", "", "inherit PATH, inherit HOME, inherit PYTHONPATH, inherit APP_MODE"},
		{26, "name: policy", "", "set LD_PRELOAD, set ld_preload, set LD_AUDIT, set PYTHONPATH"},
		{27, "name: policy", "set HTTP_PROXY, set APP_MODE", ""},
		{28, files("mode: none"), "", "read /etc/passwd"},
		// Adjusted: /tmp is private and writable in mode read_only.
		{29, files("mode: read_only"), "read /etc/passwd, write /tmp/output.txt", "write /srv/output.txt"},
		{30, files("mode: read_write"), "write /anywhere/output.txt", ""},
		{31, work, "write /tmp/agent_work/result.json, write /tmp/agent_work, write /srv/agent_work/result.json, write /srv/agent_work", ""},
		{32, work, "", "write /tmp/agent_work/../../../etc/passwd"},
		{33, work, "read /etc/hosts", ""},
		// Adjusted: a sandbox has a passwd file of its own. The host's secrets stay out of reach.
		{34, files(home), "read /tmp/data.json, read /home/user/a, read /etc/passwd", "read /etc/shadow, read /home/other/a"},
		{35, files("mode: read_write, denied_paths: ['/etc/*', '/root/*']"), "write /srv/a", "read /etc/passwd, write /root/a"},
		// Adjusted: allow_hidden is true unless stated, and is about mounted host folders.
		{36, files(home + ", allow_hidden: false"), "read /home/user/file, read /tmp/.file", "read /home/.config/file, read /home/user/.config/file"},
		{37, files(home + ", allow_hidden: true"), "read /home/user/.secret", ""},
		// Adjusted: there are no levels, so what may be written may be deleted.
		{38, files("mode: read_write, writable_paths: [/some]"), "read /some/file.txt, write /some/file.txt", "write /other/file.txt"},
		// Adjusted: no mode runs a program that it cannot read. The nearest is none.
		{39, files("mode: none"), "run /usr/bin/python, read /usr/bin/python", "write /usr/bin/python"},
		// A link needs the host, so the end-to-end test of check has that part.
		{40, "sandbox_mounts: {input_dir: /etc, output_dir: /home/user/data}", "write /output/a", "read /input/hosts"},
		// Adjusted: allow_shell is true unless stated.
		{41, "process_config: {allowed_commands: ['*'], allow_shell: false}", "run echo hi", "run bash -c 'echo hi'"},
		{42, "process_config: {allowed_commands: ['python*', pip, git]}", "run python3 script.py", "run node script.js"},
		{43, "process_config: {allowed_commands: ['*'], denied_commands: [rm, dd, 'mkfs*']}", "run ls", "run mkfs.ext4 disk.img"},
		{44, example, "", "url https://a.example.com, url https://example.com., url wss://example.com"},
		{45, example, "url https://u:p@example.com/", "url https://example.com@other.test/"},
		// Adjusted: all of /tmp is writable. Elsewhere, whole names are compared.
		{46, work, "write /tmp/agent_work2/x", "write /srv/agent_work2/x"},
		// Adjusted: secret-looking names are withheld in any letter case.
		{47, env, "", "inherit api_key, inherit PGPASSWORD"},
		// Adjusted: a wildcard matches the apex, in any letter case.
		{48, egress("{domain: '*.github.com', ports: [443]}"), "url tcp://github.com:443, url tcp://API.GITHUB.COM:443, url tcp://a.b.github.com:443", "url tcp://github.com:80"},
		// Adjusted: a mount grants its folder too, and .. leads out of it.
		{49, files("mounts: [{host: /data, path: /data}]"), "read /data/a/b, read /data", "read /data/../x"},
	}
	for i, v := range vectors {
		if v.number != i+1 || len(vectors) != 49 {
			t.Fatalf("row %d of %d is vector %d", i+1, len(vectors), v.number)
		}
		expect(t, v.number, v.config, v.allowed, v.denied)
	}
}

func TestDecisionsOfSbxsOwn(t *testing.T) {
	for _, c := range [][3]string{
		{"model_providers: [openai]", "url https://api.openai.com/v1", "url http://api.openai.com, url https://api.anthropic.com"},
		{"model_providers: [openai]\ndenied_hosts: ['*.openai.com']", "", "url https://api.openai.com/v1"},
		{egress("{domain: 10.0.0.0/8}, {domain: '*'}"), "url http://10.1.2.3", "url http://192.168.0.1, url http://[::1], url http://a.test:65536, url http://a.test:0"},
		{"", "write out, write ~/a, write /dev/null, read /proc/self/status, read /etc/ssl/certs/a", "write ../a, read /etc/ssl/private/a, read /root/a, read /dev/sda"},
		{"workdir: /app\nuser: root", "write /app/a, write /root/a", "write /workspace/a"},
		{"image: alpine", "read /opt/a", "write /opt/a"},
		{files("mode: none"), "read main.py, write /dev/null", "write main.py, write /tmp/a, read /etc/ssl/certs"},
		{files("mode: read_write"), "", "write /proc/a, read /root/a"},
		{files("denied_paths: [.env, '*.pem', /tmp/a/]"), "read /tmp/ab, read a.env", "read .env, write /tmp/k.pem, read /tmp/a/b"},
		{files("mounts: [{host: /a, path: /workspace/in}]"), "read in/a", "write in/a"},
		{"sandbox_tier: landlock", "write a, write ~/a", "write /tmp/a, read /proc/1/cmdline"},
		{"sandbox_tier: process", "write /etc/a, url https://a.test", "url a"},
		{"process_config: {denied_commands: [rm]}", `run echo 'a; rm b', run echo a\;rm 2>&1, run ls | wc`, `run /bin/rm a, run "r"m a, run ls && A=1 rm a`},
		{"process_config: {allow_shell: false}", "run ls", "run ls | wc"},
	} {
		expect(t, c[0], c[0], c[1], c[2])
	}
}

// FuzzAnyTextGetsAVerdict also checks that without a rule no URL passes.
func FuzzAnyTextGetsAVerdict(f *testing.F) {
	for _, text := range []string{"", "://", "http://[", "http://a:99999999999999999999", "http://\x00", "%zz", "\xff", `(?P<a>[\`, "'", "; a"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c := capability.Default()
		if got := Reach(c, text); got.Allowed || got.Reason == "" || Access(c, text, false).Reason == "" {
			t.Errorf("got %+v", got)
		}
		if got, facts, err := CommandLine(c, text, nil); err == nil && (!got.Allowed || facts["command"] == "") {
			t.Errorf("got %+v and %v", got, facts)
		}
	})
}

func parse(t *testing.T, text string) *capability.Capability {
	t.Helper()
	c, err := capability.Parse("cap.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}
