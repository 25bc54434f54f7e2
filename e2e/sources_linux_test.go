package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sbx/jobs"
)

// What the test suites of aumai-sandbox (9 to 17), agent-sandbox (19 to 28), the Agent
// Governance Toolkit (29 to 44) and deepagents-sandbox (47 to 50) check of those systems.
//
// 1 to 8, 18 and 36 need no sandbox, and are tests of package capability. 27 and 28 are the
// tests of the audit log, 42 and 43 those of tools, and 41 is
// TestARuntimeThatTheOperatorNamesMustWork. 45 and 46 are tests of package azure.
func TestChecksOfTheSourceSystems(t *testing.T) {
	t.Parallel()
	w := sandboxed(t).inBackground()
	w.needPrograms("python3", "node", "curl")
	b := w.create(patient)
	python := func(b box, code string) jobs.Result { return b.result("--code", code) }
	status := func(r jobs.Result) string { return string(r.Status) }
	for _, check := range []struct {
		name string
		run  func(*world, box)
	}{
		{"9 run forwards output and the exit code, and prints a summary", func(w *world, _ box) {
			equal(w, "stdout", w.expect(w.sbx("run", "sh", "-c", "echo out; echo err >&2; exit 3"), 3, "err\n", "finished  exit=3", "cpu=", "mem=").stdout, "out\n")
		}},
		{"10 a missing program is a failed result", func(w *world, b box) {
			r := b.result("no-such-program")
			equal(w, "result", fmt.Sprint(r.Status, " ", *r.ExitCode), "failed 127")
		}},
		{"11 no program, or shell syntax in its name, is refused", func(w *world, b box) {
			w.expect(w.sbx("exec", b.id), 125, "command must not be empty")
			for _, sign := range ";|&$`\n" {
				for _, command := range [][]string{{"run"}, {"exec", b.id}} {
					w.expect(w.sbx(append(command, "echo"+string(sign)+"id")...), 125, "command executable contains disallowed shell metacharacters")
				}
			}
			equal(w, "an unfamiliar one", w.ok("exec", b.id, "printf", "%s", "a;b"), "a;b")
		}},
		// A new sandbox is "created", as in aumai-sandbox, where the toolkit says "ready".
		{"12 13 29 the life of a sandbox", func(w *world, b box) {
			other := w.create("")
			statuses := []jobs.SandboxStatus{other.inspect().Status}
			for range 2 {
				other.prints("", "true")
				statuses = append(statuses, other.inspect().Status)
			}
			contains(w, "inspect", w.ok("inspect", "--sandbox-id", other.id), "{\n  \"sandbox_id\": \""+other.id+"\",\n  \"status\": \"stopped\",")
			contains(w, "list", w.ok("list"), other.id, b.id)
			w.ok("destroy", other.id)
			w.ok("destroy", other.id)
			equal(w, "statuses", fmt.Sprint(append(statuses, other.inspect().Status), other.id != b.id), "[created stopped stopped destroyed] true")
			equal(w, "still listed", strings.Contains(w.ok("list"), other.id), false)
			w.expect(other.exec("true"), 125, "was destroyed")
			for command, code := range map[string]int{"inspect nope": 1, "destroy nope": 1, "exec nope true": 125} {
				w.expect(w.sbx(strings.Fields(command)...), code, "error: unknown sandbox id: nope")
			}
		}},
		{"14 15 usage adds up, exactly at a limit passes, and each limit has its reason", func(w *world, _ box) {
			const report = `for i in 1 2 3 4; do curl -s $SBX_USAGE_URL -d '{"tokens": 25, "cost_usd": 0.01}' & done; wait; `
			results := w.submit(1, w.batch("limits",
				job{"shell": report + `perl -e '$x = "x" x 30e6; undef $x; select undef, undef, undef, 0.3'`, "capability": limits(job{"max_tokens": 100, "max_cost_usd": 0.04})},
				job{"shell": report, "capability": limits(job{"max_tokens": 99})}, job{"shell": report, "capability": limits(job{"max_cost_usd": 0.039})},
				job{"shell": "while :; do :; done", "capability": limits(job{"max_cpu_seconds": 0.1})},
				job{"shell": `perl -e '$x = "x" x 99e6; sleep 600'`, "capability": limits(job{"max_memory_mb": 32})}))
			equal(w, "reasons", each(results, func(r jobs.Result) string { return strings.Split(r.Message, ":")[0] + ";" }),
				"; Token limit exceeded; Cost limit exceeded; CPU limit exceeded; Memory limit exceeded;")
			equal(w, "usage", fmt.Sprint(results[0].Spend(), results[0].Usage.PeakMemoryMB > 28), "{$0.0400 100} true")
		}},
		{"16 a small CPU limit does not shorten the wall clock", func(w *world, _ box) {
			w.create("resource_limits: {max_cpu_seconds: 0.3}").prints("slept", "sleep 0.7; echo slept")
		}},
		{"17 running without isolation warns", func(w *world, _ box) { w.expect(w.sbx("run", "--tier", "process", "true"), 0, "warning: ") }},
		{"19 22 31 each end has its status, and the sandbox goes on", func(w *world, b box) {
			results := []jobs.Result{
				python(b, "import sys; print('out'); sys.exit('err')"), python(b, "def ("),
				b.result("--timeout", "0.2", "--code", "while True: pass"), python(b, "print(1)"),
			}
			equal(w, "statuses", each(results, status), "failed failed timeout completed")
			equal(w, "streams", results[0].Stdout+"|"+results[0].Stderr, "out\n|err\n")
			contains(w, "a syntax error", results[1].Stderr, "SyntaxError")
		}},
		{"20 variables arrive, output is cut and the time is told", func(w *world, _ box) {
			small := w.create("resource_limits: {max_output_bytes: 8}")
			r := small.result("--env", "A=abcd", "--code", "import os; print(os.environ['A'] * 9)")
			equal(w, "result", fmt.Sprint(r.Stdout, r.Truncated, r.DurationMS > 0), "abcd\n[... 29 bytes omitted ...]\nbcd\ntrue true")
			small.prints("1\n2\n\n[... 10 bytes omitted ...]\n8\n9", "seq 9")
		}},
		{"21 languages", func(w *world, b box) {
			w.expect(w.sbx("exec", b.id, "--language", "cobol", "--code", "x"), 125, "Unsupported language: ")
			for language, code := range map[string]string{"Python3": "print(42)", "node": "console.log(42)", "bash": "echo $((6*7))", "ruby": "puts 42"} {
				if language != "ruby" || w.sh("command -v ruby").code == 0 {
					equal(w, language, w.ok("exec", b.id, "--language", language, "--code", code)+w.ok("run", "--language", language, "--code", code), "42\n42\n")
				}
			}
			w.expect(w.sbx("run", "--tier", "container", "--runtime", "no-such-runtime", "true"), 125, "no-such-runtime")
		}},
		// The default mode grants reading, so open is refused only in mode none.
		{"23 24 26 37 the scan", func(w *world, b box) {
			for _, code := range []string{
				"import subprocess", "import os; os.system('id')", "eval('1')", "exec('1')", "__import__('os')", "import socket", "import requests",
				"from os import system as s; s('id')", "import importlib; importlib.import_module('subprocess')",
			} {
				contains(w, code, fmt.Sprint(python(b, "open('ran', 'w')\n"+code)), "denied", "Code contains denied patterns")
			}
			equal(w, "refusals", len(w.audit("--sandbox", b.id, "--denied", "--level", "warning")), 9)
			equal(w, "in text", python(b, "import os; print('subprocess', os.path.exists('ran')) # eval(").Stdout, "subprocess False\n")
			w.write("none.yaml", "filesystem_config: {mode: none}")
			w.write("spawn.yaml", "permissions: [spawn_subprocess]")
			w.expect(w.sbx("run", "--config", "none.yaml", "--code", "open('x')"), 125, "File access not allowed")
			equal(w, "granted", w.ok("run", "--config", "spawn.yaml", "--code", "import os; os.system('echo ' + open('spawn.yaml').read(4))"), "perm\n")
			contains(w, "validate", w.expect(w.sbx("validate", "--output", "json", "--config", "none.yaml", w.write("a.py", "open('ran', 'w')")), 1).stdout,
				`"valid":false`, `"reason":"File access not allowed"`, `"code_length":16`)
			equal(w, "valid", w.ok("validate", "a.py"), "VALID\n")
			results := w.submit(1, w.batch("scanned", job{"language": "py", "code": "eval('1')"}, job{"language": "py", "code": "eval('1')", "capability": job{"code_scan": "deny"}}))
			equal(w, "in a batch", fmt.Sprint(each(results, status), len(results[0].Warnings)), "completed denied1")
		}},
		{"25 ordinary code runs", func(w *world, b box) {
			equal(w, "output", python(b, `import json, re, datetime, math
class A:
    def f(self): return math.isqrt(16)
print(json.dumps([A().f(), re.compile('a+').sub('b', 'caa').upper(), datetime.date(2020, 1, 31).day]))`).Stdout, `[4, "CB", 31]`+"\n")
		}},
		{"26 a run is audited, unless that is off", func(w *world, _ box) {
			id := decodeLines[jobs.Result](w, w.ok("run", "--json", "true"))[0].JobID
			equal(w, "sbx run", actions(w.audit("--sandbox", id)), "execution:start execution:complete")
			quiet := w.create("audit_level: off")
			quiet.prints("", "true")
			equal(w, "off", actions(w.audit("--sandbox", quiet.id)), "")
		}},
		{"30 sandboxes are apart", func(w *world, b box) {
			b.prints("", "touch /tmp/mine mine")
			other := w.create("")
			other.prints("", "ls /tmp .. | grep mine; ls")
			w.ok("destroy", other.id)
			b.prints("mine", "ls /tmp | grep mine")
		}},
		{"32 33 47 49 what a sandbox cannot do", func(w *world, b box) {
			b.prints("65534 0000000000000000 /workspace", `touch new && echo $(id -u) $(grep CapEff /proc/self/status | cut -f2) $PWD`)
			for _, script := range []string{
				"touch /usr/x", "touch /x", "cat /etc/shadow", "cat ../../../etc/shadow", "ln -s /etc/shadow s; cat s", "su -c true < /dev/null", "sudo -n true",
				"curl -sS http://example.test", "getent hosts example.test",
			} {
				equal(w, script+" fails", b.exec(script).code != 0, true)
			}
			for _, path := range []string{"s", "../../../etc/shadow", w.write("secret", "x")} {
				w.expect(w.sbx("cp", b.id+":"+path, "-"), 1, "no such file")
			}
		}},
		{"35 a rule refuses before anything runs, and sees the caller's context", func(w *world, _ box) {
			ruled := w.create("name: p\nversion: '1'\nrules: [{name: r, action: deny, message: not him, condition: {field: who, operator: eq, value: him}}]")
			w.expect(ruled.exec("touch ran", "--context", "who=him"), 125, "Policy denied: not him")
			ruled.prints("", "ls", "--context", "who=her")
			w.expect(ruled.exec("echo -$LD_PRELOAD-", "--env", "LD_PRELOAD=x"), 0, "the variable LD_PRELOAD was dropped")
		}},
		{"38 39 48 checkpoints", func(w *world, _ box) {
			ruled := w.create("process_config: {denied_commands: [rm]}")
			w.ok("cp", w.write("f", "old"), ruled.id+":f")
			w.ok("checkpoint", "save", ruled.id, "v1")
			ruled.prints("", "echo new > f")
			equal(w, "the id stays", w.ok("checkpoint", "restore", ruled.id, "v1"), ruled.id+"\n")
			w.expect(w.sbx("exec", ruled.id, "rm", "f"), 125, "denied_commands has rm")
			w.expect(w.sbx("checkpoint", "restore", ruled.id, "v2"), 1, `no checkpoint has the name "v2"`)
			equal(w, "restored", w.ok("cp", ruled.id+":/workspace/f", "-"), "old")
			w.ok("destroy", ruled.id)
			w.expect(w.sbx("checkpoint", "save", ruled.id, "v2"), 1, "was destroyed")
			equal(w, "listed", decodeLines[jobs.Checkpoint](w, w.ok("checkpoint", "list", "--json"))[0].Name, "v1")
			w.ok("checkpoint", "rm", "v1")
			equal(w, "removed", w.ok("checkpoint", "list", "--json"), "")
		}},
		{"40 names", func(w *world, b box) {
			for _, name := range []string{strings.Repeat("a", 129), "_a", "-a", ".a", "a b", "a/b", "a:b", "a;b", "a$b"} {
				w.expect(w.sbx("create", "--name="+name), 2, "is not a valid name")
				w.expect(w.sbx("checkpoint", "save", "--", b.id, name), 1, "is not a valid name")
			}
			w.expect(w.sbx("checkpoint", "save", b.id, ""), 2, "is empty")
			w.expect(w.sbx("create", "--name="), 2, "is empty")
			w.create("", "--name", "A-1_b.c")
			w.expect(w.sbx("create", "--name", "A-1_b.c"), 1, "has the name")
		}},
		{"44 an abort or a large snippet leaves all working", func(w *world, b box) {
			equal(w, "abort", *python(b, "import os; os.abort()").ExitCode, 134)
			results := w.submit(0, w.batch("large", job{"language": "python", "code": "import own\nprint(len('" + strings.Repeat("x", 1<<20) + "'))", "files": job{"own.py": ""}}))
			equal(w, "large", results[0].Stdout+python(b, "print(1)").Stdout, "1048576\n1\n")
		}},
		// Unlike in 34, the commands of one sandbox may overlap.
		{"33 34 50 bombs are contained", func(w *world, b box) {
			tight := w.create("resource_limits: {max_pids: 20, max_memory_mb: 48, timeout_seconds: 1800}")
			forks := tight.result("--timeout", "1", "perl", "-e", "fork for 1..10; sleep 9999")
			equal(w, "forks", slices.Contains([]string{"timeout", "killed pids"}, verdictOf(forks)), true)
			equal(w, "memory", verdictOf(tight.result("perl", "-e", "$x = 'x' x 200e6; sleep 9999")), "killed memory")
			tight.prints("", "test $(ls /proc | grep -c '^[0-9]') -lt 9")
			w.ok("cp", "f", b.id+":/tmp/")
			w.expect(w.sbx("cp", "f", b.id+":/opt/"), 1, "read-only file system")
		}},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(w.in(t), box{w.in(t), b.id}) })
	}
}
