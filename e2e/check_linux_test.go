package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const checkedPolicy = `version: "1.0"
name: research
defaults: {action: allow, max_memory_mb: 256, max_tool_calls: 5}
network_allowlist: ["*.example.com"]
tool_allowlist: [search]
rules:
  - {name: no-pip, condition: {field: code, operator: matches, value: 'pip (?!list)'}, action: deny, message: No installs}
  - {name: budget, condition: {field: calls, operator: gt, value: 5}, action: block}
  - {name: no-drop, condition: {field: args.query, operator: contains, value: DROP}, action: deny}
`

func TestCheckAndValidateAPolicy(t *testing.T) {
	w := newWorld(t, 0)
	w.write("p.yaml", checkedPolicy)
	valid := w.expect(w.sbx("validate", "p.yaml"), 0, "warning: p.yaml: sbx does not use defaults.max_tool_calls").stdout
	if !strings.Contains(valid, "max_memory_mb      : 256\n") || !strings.HasSuffix(valid, "(none)\n  rules              : 3\n  default_action     : allow\n") {
		t.Errorf("validate printed %s", valid)
	}
	w.write("bad.yaml", strings.Replace(checkedPolicy, "block", "warn", 1))
	w.expect(w.sbx("validate", "bad.yaml"), 1, "INVALID: ", "bad.yaml, line 8: rules.1.action", "hint: ")
	for name, want := range map[string]bool{"p.yaml": true, "bad.yaml": false, "absent.yaml": false} {
		got := w.sbx("validate", "--output", "json", name)
		report := decodeLines[map[string]any](w, strings.ReplaceAll(got.stdout, "\n", ""))[0]
		if report["valid"] != want || (got.code == 0) != want || (report["policy"] == "research") != want {
			t.Errorf("%s: got %v", name, got)
		}
	}

	for question, want := range map[string]string{
		"--url|https://example.com/a":                 "ALLOWED: network_egress_rules has *.example.com",
		"--url|nonsense":                              "DENIED: that is not a URL",
		"--read|/etc/shadow":                          "DENIED: a sandbox does not see",
		"--write|/tmp/a":                              "ALLOWED: it is in the sandbox's private scratch space",
		"--env|LANG":                                  "DENIED: permissions lacks read_env",
		"--env|LANG=C":                                "ALLOWED: ",
		"--env|LD_PRELOAD=a.so":                       "DENIED: LD_PRELOAD can load code",
		"--command|pip list|--context|calls=5":        "ALLOWED: ",
		"--command|'pip'  install a|--context|code=":  "DENIED: No installs (rule no-pip: deny)\n",
		"--command|ls|--context|calls=6":              "DENIED: Matched rule 'budget'",
		"--command|ls|--context|calls=few":            "DENIED: Policy evaluation error",
		"--tool|search":                               "ALLOWED: tool_allowlist has search",
		"--tool|mail":                                 "DENIED: tool_allowlist does not name mail",
		`--tool|search|--args|{"query": "\u0044ROP"}`: "DENIED: Matched rule 'no-drop'",
	} {
		got := w.sbx(append([]string{"check", "--config", "p.yaml"}, strings.Split(question, "|")...)...)
		if code := strings.Count(want, "DENIED"); got.code != code || !strings.HasPrefix(got.stdout, want) {
			t.Errorf("%s: want %q, got %v", question, want, got)
		}
	}
	equal(w, "JSON", w.expect(w.sbx("check", "--config", "p.yaml", "--json", "--command", "pip install"), 1).stdout,
		`{"allowed":false,"kind":"command","target":"pip install","reason":"No installs (rule no-pip: deny)","action":"deny","rule":"no-pip"}`+"\n")
	w.ok("check", "--env", "LD_PRELOAD=a.so")
	for _, args := range []string{
		"", "--url=a --read=b", "--read=a --read=b", "--read=", "--config= --read=a", "--config=bad.yaml --read=a", "--config=absent.yaml --read=a",
		"--command='a", "--command=rm a", "--command=a --context=b", "--url=a --context=b=1", "--tool=a --args={", "--env==1",
	} {
		equal(w, "stdout", w.expect(w.sbx(append([]string{"check"}, strings.Fields(args)...)...), 2, "error: ", "hint: ").stdout, "")
	}
}

func TestCheckAgreesWithASandbox(t *testing.T) {
	w := sandboxed(t)
	w.write("in/rows", "")
	var questions []string
	for _, path := range []string{"/etc/passwd", "/etc/hosts", "/etc/shadow", "/etc/ld.so.cache", "/etc/os-release", "/etc/ssl/certs", "/etc/fstab",
		"/usr/bin/env", "/var/log", "/sys/kernel", "/proc/self/status", "/dev/null"} {
		if _, err := os.Stat(path); err == nil {
			questions = append(questions, "--read="+path)
		}
	}
	questions = append(questions, "--read=/in/rows")
	for _, path := range strings.Fields("a /workspace/a /tmp/a /var/tmp/a /dev/shm/a /home/nobody/a /dev/null /in/a /out/a /out2 /usr/a /etc/a") {
		questions = append(questions, "--write="+path)
	}
	const try = `for q; do case $q in --read=*) test -r "${q#*=}";; *) (: > "${q#*=}");; esac && echo 0 || echo 1; done`
	for _, mode := range []string{"read_only", "none", "read_write, writable_paths: [/out]"} {
		w.write("c.yaml", "filesystem_config: {mounts: [{host: in, path: /in}], mode: "+mode+"}")
		done := strings.Fields(w.submit(0, append([]string{"--config", "c.yaml", "--", "sh", "-c", try, "sh"}, questions...)...)[0].Stdout)
		for i, question := range questions {
			equal(w, mode+" "+question, fmt.Sprint(w.sbx("check", "--config", "c.yaml", question).code), done[i])
		}
	}
}

func TestAPolicyMountsItsFoldersButNotTheSystem(t *testing.T) {
	w := sandboxed(t)
	w.write("in/rows", "1\n")
	w.write("out/old", "")
	w.write("p.yaml", "sandbox_mounts: {input_dir: in, output_dir: out}")
	w.ok("run", "--config", "p.yaml", "--", "cp", "/input/rows", "/output/rows")
	equal(w, "the copy", w.read("out/rows"), "1\n")
	must(t, os.Symlink("/etc", w.path("link")))
	w.write("p.yaml", "sandbox_mounts: {input_dir: link}")
	w.expect(w.sbx("run", "--config", "p.yaml", "true"), 125, "holds too much of the host")
}
