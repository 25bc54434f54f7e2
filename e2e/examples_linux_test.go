package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sbx/internal/testbed"
	"sbx/jobs"
)

func examplePath(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../examples", name))
	must(t, err)
	return path
}

func (w *world) copyExample(name string) {
	w.Helper()
	must(w.T, os.CopyFS(w.dir, os.DirFS(examplePath(w.T, name))))
	w.own()
}

func TestTheFirstExampleRunsWithNoSetUp(t *testing.T) {
	asEachUser(t, func(w *world) {
		w.copyExample("hello")
		if out := w.ok("submit", "batch.yaml"); !strings.Contains(out, "5 completed") {
			w.Errorf("summary: %s", out)
		}
		w.ok("artifacts", "hello", "--to", "out")
		equal(w, "artifact", w.read("out/negative/answer.txt"), "-7 + 4 = -3.\n")
	})
}

func TestTheLimitsExample(t *testing.T) {
	w := newWorld(t, 0)
	w.copyExample("limits")
	var got []string
	for _, r := range w.submit(1, "batch.yaml") {
		got = append(got, strings.TrimSpace(fmt.Sprint(r.Status, " ", r.Limit)))
	}
	equal(w, "verdicts", strings.Join(got, ", "), "completed, killed cpu, killed memory, killed disk, timeout, failed")
}

func TestTheCodeBenchmarkExample(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("python3")
	w.copyExample("codebench")
	passes := map[string]int{}
	for _, r := range w.submit(1, "batch.yaml") {
		if r.Passed() {
			passes[r.Task]++
		}
	}
	equal(w, "passes", fmt.Sprint(passes), "map[balanced:2 clamp:5 fibonacci:1 initials:4 median:3]")
	// The mean of 1 - C(5-passes, 3)/C(5, 3) is 0.75.
	report := decodeLines[struct {
		PassAtK map[int]struct{ Value float64 } `json:"pass_at_k"`
	}](w, strings.ReplaceAll(w.ok("report", "codebench", "--k", "1,3", "--by", "level", "--format", "json"), "\n", ""))[0]
	equal(w, "pass@1 and pass@3", fmt.Sprintf("%.6f %.6f", report.PassAtK[1].Value, report.PassAtK[3].Value), "0.500000 0.750000")
}

func TestTheAgentExample(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("python3")
	w.copyExample("agent")
	address := loopback() + ":8099"
	w.write("standin.yaml", strings.ReplaceAll(w.read("standin.yaml"), "127.0.0.1:8099", address))
	w.launch(w.command("/usr/bin/env", "python3", "standin.py", address)).awaitLog(regexp.MustCompile("listens"))
	const want = "completed 1,completed 1,completed 1,failed 0,killed cost 0"
	grades := func(results []jobs.Result, sample int) string {
		var list []string
		for _, r := range results {
			if r.Sample == sample {
				list = append(list, gradeOf(r))
			}
		}
		return strings.Join(list, ",")
	}
	results := w.submit(1, "batch.yaml", "--providers", "standin.yaml")
	equal(w, "the grades", grades(results, 0)+" "+grades(results, 1), want+" "+want)
	if spent := results[9].Usage.CostUSD; spent < cent || spent > 2*cent {
		t.Errorf("the agent that never ends spent %s", spent)
	}

	// The way to a real provider, which ends at the stand-in.
	w.env = append(w.env, "OPENAI_API_KEY="+realKey, "OPENAI_BASE_URL=http://"+address+"/v1")
	paid := w.submit(0, "batch.yaml", "--set", "provider=openai", "--set", "model=gpt-4o-mini", "--limit", "1")[0]
	equal(w, "the provider", fmt.Sprint(paid.Charges[0].Provider, paid.Charges[0].Calls), "openai2")
}

func TestTheUsageExample(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("python3")
	w.copyExample("usage")
	results := w.submit(1, "batch.yaml")
	equal(w, "the verdicts", each(results, verdictOf), "completed killed cost")
	equal(w, "three steps", results[0].Spend(), jobs.Spend{CostUSD: jobs.Dollars(0.024), Tokens: 6900})
	contains(w, "sbx usage", w.ok("usage", "usage"), "gpt-4o", "reported")
}

// Each Python puts a "python" on PATH, and returns the text that its prefix must hold.
var pythons = map[string]func(*world) string{
	"system": func(w *world) string {
		must(w.T, os.Symlink("/usr/bin/python3", w.tools+"/python"))
		return "/usr"
	},
	"venv": func(w *world) string {
		w.expect(w.sh(`umask 077; /usr/bin/python3 -m venv --without-pip ~/venv`), 0)
		w.env = append(w.env, "PATH="+w.home+"/venv/bin:"+w.tools+":"+systemPath)
		return w.home + "/venv"
	},
	"pyenv": func(w *world) string {
		out, err := exec.Command("pyenv", "root").Output()
		root := strings.TrimSpace(string(out))
		if _, statErr := os.Stat(root + "/shims/python"); err != nil || statErr != nil {
			testbed.Without(w.T, "pyenv is not installed, or has no Python")
		}
		w.env = append(w.env, "PATH="+root+"/shims:"+w.tools+":"+systemPath)
		return root + "/versions/"
	},
}

var (
	fence      = regexp.MustCompile("(?s)```(yaml|bash|)\n(.*?)```")
	anyFence   = regexp.MustCompile("(?s)```[a-z]*\n.*?```")
	inlineYAML = regexp.MustCompile(`(?s)from_string\("""(.*?)"""`)
	namedFile  = regexp.MustCompile(`^# (\w+\.yaml)\n`)
	invocation = regexp.MustCompile(`(?m)^aumai-sandbox (run|validate) (?:[^"\n]|"[^"]*")*`)
	runLines   = regexp.MustCompile(`(?m)^\[sandbox\] created  id=[0-9a-f-]{36}  tier=seccomp\n\[sandbox\] running  \$ (python|node) .*\n` +
		`\[sandbox\] finished  exit=0  duration=\d+ms  cpu=\d+\.\d\ds  mem=\d+\.\dMiB\n\z`)
)

// The examples are read from aumai-sandbox's manuals, and run with only the
// program's name changed.
func TestEveryExampleOfAumaiSandbox(t *testing.T) {
	manuals := string(shared(t, "sources/aumai-getting-started.md")) + string(shared(t, "sources/aumai-sandbox.md"))
	for name, setUp := range pythons {
		t.Run(name, func(t *testing.T) {
			w := sandboxed(t)
			w.needPrograms("node", "/usr/bin/python3")
			prefix := setUp(w)
			must(t, os.Symlink(sbx, w.tools+"/sbx"))
			for _, agent := range []string{"agent.py", "my_agent.py"} {
				w.write(agent, "import sys; print('agent', sys.prefix, sys.argv[1:])")
			}
			w.write("agent.js", "console.log('agent', process.version)")
			w.write("broken.yaml", "resource_limits: {max_memory_mb: 0}")

			commands, validBlock := w.unpackManuals(manuals)
			equal(w, "examples found", len(commands), 12)
			for _, command := range commands {
				w.checkExample(command, prefix, validBlock)
			}
		})
	}
}

// unpackManuals writes the capability files, checks each, and returns the commands
// and the output that the manuals show for validate.
func (w *world) unpackManuals(manuals string) (commands []string, validBlock string) {
	files := []string{inlineYAML.FindStringSubmatch(manuals)[1]}
	for _, block := range anyFence.FindAllString(manuals, -1) {
		switch m := fence.FindStringSubmatch(block); {
		case m == nil:
		case m[1] == "yaml":
			files = append(files, m[2])
		case m[1] == "bash":
			commands = append(commands, invocation.FindAllString(m[2], -1)...)
		case strings.HasPrefix(m[2], "VALID"):
			validBlock = m[2]
		}
	}
	equal(w, "capability files found", len(files), 4)
	for _, text := range files {
		name := "unnamed.yaml"
		if m := namedFile.FindStringSubmatch(text); m != nil {
			name = m[1]
		}
		w.ok("validate", "--config", w.write(name, text))
		if strings.Contains(text, "tier: gvisor") {
			w.needTier("gvisor")
		}
		w.ok("run", "--config", name, "--", "python", "-c", "pass")
	}
	return commands, validBlock
}

func (w *world) checkExample(command, prefix, validBlock string) {
	got := w.sh("set -o pipefail; " + strings.Replace(command, "aumai-sandbox", "sbx", 1))
	code, stdout := 0, "agent "+prefix
	switch {
	case strings.Contains(command, "broken.yaml"):
		code, stdout = 1, `{"valid": false, "error": "capability validation error: `
	case strings.Contains(command, "| python"):
		stdout = "Capability validated OK\n"
	case strings.Contains(command, "--output json"):
		stdout = "{\n  \"valid\": true,\n  \"capability\": {\n    \"sandbox_tier\": \"seccomp\""
	case strings.Contains(command, " validate "):
		equal(w, command, got.stdout, validBlock)
		stdout = "VALID"
	case strings.Contains(command, "hello from sandbox"):
		stdout = "hello from sandbox\n"
	case strings.Contains(command, "node"):
		stdout = "agent v"
	}
	if got.code != code || !strings.HasPrefix(got.stdout, stdout) || strings.Contains(got.stdout, "[sandbox]") {
		w.Errorf("%s\nwant code %d and %q, got %v", command, code, stdout, got)
	}
	if strings.Contains(command, " run ") && !runLines.MatchString(got.stderr) {
		w.Errorf("%s\nthe [sandbox] lines are wrong: %s", command, got.stderr)
	}
}
