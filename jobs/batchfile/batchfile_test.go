package batchfile

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"

	"sbx/capability"
	"sbx/internal/fit"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

type files = map[string]string

// inFolder moves the test to a new folder that holds the files.
func inFolder(t *testing.T, content files) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range content {
		must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		must(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, path string, o Options) *Bundle {
	t.Helper()
	b, err := Load(path, o)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func jobsOf(t *testing.T, b *Bundle) (all []jobs.Job) {
	t.Helper()
	text, err := io.ReadAll(b.Jobs())
	must(t, err)
	for line := range strings.Lines(string(text)) {
		var job jobs.Job
		must(t, json.Unmarshal([]byte(line), &job))
		must(t, jobspec.Validate(&job))
		all = append(all, job)
	}
	if len(all) != b.Count {
		t.Fatalf("read %d jobs, but Count is %d", len(all), b.Count)
	}
	return all
}

func each(t *testing.T, b *Bundle, show func(jobs.Job) string) string {
	t.Helper()
	var shown []string
	for _, job := range jobsOf(t, b) {
		shown = append(shown, show(job))
	}
	return strings.Join(shown, " | ")
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

var evaluation = files{
	"eval/batch.yaml": `
name: sums
capability: cap.yaml
dataset: answers.csv
join: {file: tasks.jsonl, on: task_id}
vars: {python: python3}
job:
  task: "{{.task_id}}"
  labels: {model: "{{.model}}"}
  command: ["{{.python}}", main.py, 007]
  env: {SEED: "{{.seed}}", EMPTY: }
  stdin: "{{json .cases}}"
  files:
    ./main.py: |
      {{.prompt}}{{.completion}}
    /workspace/{{.model}}/note: é
  artifacts: out/**
  timeout: 2m
  expect_stdout: ok
samples: 2
budget: {max_cost_usd: 5.0, max_tokens: "2_000_000"}
priority: 3
max_running: 4
`,
	"eval/cap.yaml":    "resource_limits:\n  max_memory_mb: 64\n",
	"eval/answers.csv": "task_id,model,completion\n7,a,\" 1\n\"\n8,b,{{.python}}\n",
	"eval/tasks.jsonl": `{"task_id": 8, "prompt": "y =", "seed": 1.50, "cases": [], "model": "hidden"}
{"task_id": 7, "prompt": "x =", "seed": 12345678901234567890, "cases": [1.0, "<"]}
`,
}

func TestLoadExpandsEveryKey(t *testing.T) {
	inFolder(t, evaluation)
	b := load(t, "eval/batch.yaml", Options{})
	equal(t, b.Settings, jobs.Settings{Name: "sums", Budget: jobs.Budget{MaxCostUSD: 5_000_000, MaxTokens: 2_000_000}, Priority: 3, MaxRunning: 4})
	equal(t, b.Warnings, nil)
	c := capability.Default()
	c.Limits.MaxMemoryMB, c.Limits.TimeoutSeconds = 64, 120
	equal(t, jobsOf(t, b)[1], jobs.Job{
		ID: "1", Task: "7", Sample: 1, Labels: files{"model": "a"}, Command: []string{"python3", "main.py", "007"},
		Env: files{"SEED": "12345678901234567890", "EMPTY": ""}, Stdin: `[1.0,"<"]`,
		Files: files{"main.py": "x = 1\n\n", "a/note": "é"}, Artifacts: []string{"out/**"}, ExpectStdout: "ok", Capability: c,
	})
	got := each(t, b, func(j jobs.Job) string {
		return fmt.Sprint(j.ID, "/", j.Sample, " ", j.Labels["model"], " ", j.Env["SEED"][:4], " ", strings.TrimSpace(j.Files["main.py"]))
	})
	equal(t, got, "1/0 a 1234 x = 1 | 1/1 a 1234 x = 1 | 2/0 b 1.50 y ={{.python}} | 2/1 b 1.50 y ={{.python}}")
}

func TestKeyFollowsContentNotEncoding(t *testing.T) {
	key := func(save func(string) string) string {
		saved := files{}
		for name, text := range evaluation {
			saved[name] = save(text)
		}
		inFolder(t, saved)
		return load(t, "eval/batch.yaml", Options{}).Key
	}
	replacing := func(from, to string) func(string) string { return strings.NewReplacer(from, to).Replace }
	clean := key(strings.Clone)
	equal(t, len(clean), 64)
	equal(t, key(func(s string) string { return "\ufeff" + s }), clean)
	equal(t, key(replacing("\n", "\r\n")), clean)
	equal(t, key(replacing(": 64", `: "64"`)), clean)
	equal(t, key(func(s string) string {
		wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s)))
		must(t, err)
		return string(wide)
	}), clean)
	for _, change := range [][2]string{{"x =", "z ="}, {": 64", ": 65"}, {"priority: 3", "priority: 4"}} {
		if key(replacing(change[0], change[1])) == clean {
			t.Errorf("the key ignores %q", change[0])
		}
	}
}

func TestOptionsWinOverFiles(t *testing.T) {
	inFolder(t, evaluation)
	must(t, os.WriteFile("other.yaml", []byte("sandbox_tier: gvisor\nresource_limits: {max_pids: 5}"), 0o600))
	b := load(t, "eval/batch.yaml", Options{
		Capability: "other.yaml", Tier: capability.TierProcess, Name: "mine", Limit: 1,
		Set: files{"python": "pypy", "model": "m", "pyton": "x"},
	})
	equal(t, b.Settings.Name, "mine")
	equal(t, b.Warnings, []string{"--set pyton: no template names this field; the nearest is python"})
	equal(t, each(t, b, func(j jobs.Job) string {
		return fmt.Sprintf("%s %s %s %d %d", j.Command[0], j.Labels["model"], j.Capability.Tier, j.Capability.Limits.MaxPIDs, j.Capability.Limits.MaxMemoryMB)
	}), "pypy m process 5 512 | pypy m process 5 512")
}

func TestPlainJobsHaveNoTemplates(t *testing.T) {
	const one, two = `{"shell": "echo {{.x}}", "task": null}`, `{"id": 1.0, "command": ["{{.y}}"]}`
	inFolder(t, files{
		"b.yaml":  "jobs:\n- " + one + "\n- " + two,
		"b.json":  `{"jobs": [` + one + "," + two + "]}",
		"b.jsonl": "\n" + one + "\n\n" + two + "\n",
	})
	for _, name := range []string{"b.yaml", "b.json", "b.jsonl"} {
		b := load(t, name, Options{})
		equal(t, b.Settings.Name, "b")
		equal(t, each(t, b, func(j jobs.Job) string { return fmt.Sprint(j.ID, " ", j.Task, jobspec.Argv(&j)) }), "1 1[sh -c echo {{.x}}] | 1.0 1.0[{{.y}}]")
		equal(t, load(t, name, Options{Limit: 1}).Count, 1)
	}
}

func TestAdmitSeesEachDistinctCapabilityOnce(t *testing.T) {
	inFolder(t, files{"big.yaml": "resource_limits: {max_memory_mb: 99}", "b.yaml": `
capability: {resource_limits: {max_pids: 9}, permissions: [lisen]}
jobs:
- {shell: a}
- {shell: a, timeout: 1m}
- {shell: a, capability: {sandbox_tier: seccomp}}
- {shell: a, capability: big.yaml}
- {shell: a, capability: {resource_limits: {max_memory_mb: 99}}}
`})
	calls := 0
	b := load(t, "b.yaml", Options{Admit: func(c *capability.Capability) error {
		if calls++; !c.Stated("sandbox_tier") {
			c.Tier = capability.TierLandlock
		}
		return nil
	}})
	equal(t, calls, 3)
	equal(t, b.Warnings, []string{`permissions: "lisen" is unknown and grants nothing; the nearest is listen`})
	equal(t, each(t, b, func(j jobs.Job) string {
		return fmt.Sprint(j.Capability.Tier, " ", j.Capability.Limits.MaxPIDs, j.Capability.Limits.MaxMemoryMB)
	}), "landlock 9 512 | landlock 9 512 | seccomp 9 512 | landlock 9 99 | landlock 9 99")
}

func TestAdmitErrorGetsAPlace(t *testing.T) {
	inFolder(t, files{"d.csv": "a\n1", "b.yaml": "capability: {sandbox_tier: gvisor}\ndataset: d.csv\njob: {shell: a}"})
	cause := input.WithHint(errors.New("no such tier"), "install it")
	for key, want := range map[string]string{"sandbox_tier": "b.yaml, line 1: no such tier", "image": "b.yaml, line 3: no such tier"} {
		_, err := Load("b.yaml", Options{Admit: func(c *capability.Capability) error { return c.Locate(key, cause) }})
		if !errors.Is(err, cause) || err.Error() != want || input.HintOf(err) != "install it" {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCommand(t *testing.T) {
	b, err := Command([]string{"/bin/echo", "{{.x}}"}, Options{Tier: capability.TierProcess})
	must(t, err)
	defer func() { must(t, b.Close()) }()
	c := capability.Default()
	c.Tier = capability.TierProcess
	equal(t, b.Settings.Name, "echo")
	equal(t, jobsOf(t, b), []jobs.Job{{ID: "1", Task: "1", Command: []string{"/bin/echo", "{{.x}}"}, Capability: c}})
	_, err = Command(nil, Options{})
	equal(t, fmt.Sprint(err), "command must not be empty")
}

func TestIsBatch(t *testing.T) {
	content := files{
		"yes.yaml": "job: {shell: a}", "yes.json": `{"jobs": []}`, "yes.jsonl": "", "yes-broken.yaml": "name: a\njobs: [",
		"no.yaml": "sandbox_tier: seccomp", "no-empty.yaml": "", "no-broken.yaml": "permissions: [", "no-policy.yaml": "name: a\nrules: [{priority: 1}]",
	}
	inFolder(t, content)
	content["no-such.yaml"] = ""
	for name := range content {
		if IsBatch(name) != strings.HasPrefix(name, "yes") {
			t.Errorf("%s: got %v", name, IsBatch(name))
		}
	}
}

func TestIsBatchLeavesTheParsingOfALargeOneToLoad(t *testing.T) {
	const count = 100_000
	inFolder(t, files{
		"batch.yaml":      "jobs:\n" + strings.Repeat("- {shell: echo}\n", count),
		"capability.yaml": strings.Repeat("# jobs: are limited\n", count) + "sandbox_tier: seccomp",
	})
	equal(t, IsBatch("capability.yaml"), false)
	if n := testing.AllocsPerRun(1, func() { equal(t, IsBatch("batch.yaml"), true) }); n >= count {
		t.Errorf("%.0f allocations for %d jobs", n, count)
	}
}

func TestLargeBatchStaysOutOfMemoryAndLeavesNoFile(t *testing.T) {
	const rows = 50_000
	inFolder(t, files{"b.yaml": "dataset: d.csv\njob: {command: [cat], stdin: '{{.text}}', timeout: '{{.n}}'}", "tmp/.keep": ""})
	f, err := os.Create("d.csv")
	must(t, err)
	w := bufio.NewWriter(f)
	_, _ = w.WriteString("n,text\n")
	for n := range rows {
		_, _ = fmt.Fprintf(w, "%d,%01000d\n", n+1, n)
	}
	must(t, errors.Join(w.Flush(), f.Close()))
	t.Setenv("TMPDIR", "tmp")

	var last runtime.MemStats
	b := load(t, "b.yaml", Options{Admit: func(c *capability.Capability) error {
		if c.Limits.TimeoutSeconds == rows {
			runtime.GC()
			runtime.ReadMemStats(&last)
		}
		return nil
	}})
	equal(t, b.Count, rows)
	if last.HeapAlloc == 0 || last.HeapAlloc > 20<<20 {
		t.Errorf("%d bytes are in use at the last row of a 50 MB data set", last.HeapAlloc)
	}
	left, err := filepath.Glob("tmp/*")
	must(t, err)
	equal(t, left, []string{filepath.Join("tmp", ".keep")})
}

func TestAColumnWinsOverAVarInAnyLetterCase(t *testing.T) {
	inFolder(t, files{
		"d.csv":  "Models,\nModel Name,n\nlarge,1\n",
		"b.yaml": "dataset: d.csv\nvars: {model_name: small}\njob: {command: [echo, '{{.model_name}}']}",
	})
	equal(t, jobsOf(t, load(t, "b.yaml", Options{}))[0].Command, []string{"echo", "large"})
}

func TestRequires(t *testing.T) {
	inFolder(t, files{"b.yaml": `
jobs:
- {shell: a, requires: gpu}
- {shell: a, requires: [gpu = a100, ssd]}
- {shell: a, requires: {zone: 007}}
`})
	got := each(t, load(t, "b.yaml", Options{}), func(job jobs.Job) string { return fmt.Sprint(fit.Needs(&job).Labels) })
	equal(t, got, "map[gpu:] | map[gpu:a100 ssd:] | map[zone:007]")
}
