package batchfile

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sbx/internal/input"
	"sbx/jobs"
)

func TestBadBatches(t *testing.T) {
	inFolder(t, files{
		"d.jsonl":   "{\"k\": 1, \"text\": \"a\"}\n\n{\"k\": 1}\n",
		"j.csv":     "k,more\n2,x\n",
		"head.csv":  "k\n",
		"typo.yaml": "\nsandbox_teir: auto",
	})
	const rows, graded = "dataset: d.jsonl\n", "job:\n  shell: a\n  grader: "
	for _, c := range []struct{ text, want, hint string }{
		{"", "b.yaml: the batch has no jobs", "jobs"},
		{"jobs: []", "b.yaml: the batch has no jobs", "jobs"},
		{"jobs: [", "YAML parse error: b.yaml, line 1: did not find expected node content", "brackets"},
		{"- shell: a", "b.yaml, line 1: a batch file must be a mapping, got a list", "`jobs`"},
		{"sample: 2", "b.yaml, line 1: sample: unknown key; the nearest known key is samples", "dataset"},
		{"timeout: 2", "b.yaml, line 1: timeout: unknown key; the nearest known key is name", "under `job`"},
		{"jobs: []\n" + rows, "b.yaml, line 2: dataset: cannot be given together with jobs", "`job` alone"},
		{"join: {}", "b.yaml, line 1: join: needs a dataset to join to", "dataset"},
		{"samples: 0", "b.yaml, line 1: samples: must be from 1 to 10000000, got 0", "runs"},
		{"\nmax_running: -1", "b.yaml, line 2: max_running: must be from 0 to 1000000", "no cap"},
		{"budget: {max_cost_usd: 0}", "b.yaml, line 1: budget.max_cost_usd: must be at least 0.000001, got 0", "no cap"},
		{"budget: {max_cost_usd: 0.05}\njob: {shell: a}", "b.yaml, line 1: budget.max_cost_usd: $0.05 is below the $0.1 that each job may spend", "raise"},
		{"budget: {max_tokens: 5}\njobs: [{shell: a}]", `b.yaml, line 1: budget.max_tokens: 5 is below the 100000 that job "1" may spend`, "raise"},
		{"capability: no.yaml", "b.yaml, line 1: capability: capability file not found: no.yaml", "folder"},
		{"capability: typo.yaml", "b.yaml, line 1: capability: capability validation error: typo.yaml, line 2: sandbox_teir: unknown key; the nearest known key is sandbox_tier", "keys"},
		{"job:\n  comand: [a]", "b.yaml, line 2: job.comand: unknown key; the nearest known key is command", "keys"},
		{graded + "{}", "b.yaml, line 3: grader.command: a job needs a command, a shell text or code", "shell"},
		{graded + "check.py", `b.yaml, line 3: job.grader: must be a mapping, got "check.py"`, "/grader/check.py"},
		{graded + "{shell: b, samesandbox: true}", "b.yaml, line 3: job.grader.samesandbox: unknown key; the nearest known key is same_sandbox", "keys"},
		{graded + "{shell: b, same_sandbox: perhaps}", "b.yaml, line 3: job.grader.same_sandbox: must be true or false, got \"perhaps\"", "true"},
		{graded + "{shell: b, files: {/workspace/x: a}}", `b.yaml, line 3: grader.files: "/workspace/x" is outside /grader`, "relative"},
		{graded + "{command: [python3, check.py], files: {check.py: a}}", `b.yaml, line 3: grader: it starts in the job's folder, where "check.py" would be the job's file and not its own`, "/grader/check.py"},
		{graded + "{shell: 'true && sh ./d.jsonl', upload: d.jsonl}", `b.yaml, line 3: grader: it starts in the job's folder, where "d.jsonl" would be the job's file and not its own`, "/grader/d.jsonl"},
		{graded + "{shell: b, upload: no.py}", "b.yaml, line 3: job.grader.upload: no such file or folder: no.py", "folder"},
		{rows + graded + "{shell: 'echo {{.text}}'}", "b.yaml, line 4: job.grader.shell: a field such as {{.text}} is not allowed here, because the shell would run its value as code", "env"},
		{graded + "{shell: b}\n  expect_stdout: c", "b.yaml, line 4: expect_stdout: has no effect beside a grader", "SBX_JOB_STDOUT"},
		{graded + "{shell: b, capability: {sandbox_tier: gvisor}}", "b.yaml, line 3: grader.capability: must have the job's tier, image and workdir", "job's capability"},
		{graded + "{shell: b}\n  capability: {workdir: /grader/w}", "b.yaml, line 4: capability: /grader is for the grader's files", "workdir"},
		{graded + "{shell: b}\n  capability: {filesystem_config: {denied_paths: [/grader]}}", "b.yaml, line 3: grader.capability: denies the grader its own files", "of its own"},
		{graded + "{command: [b]}\n  capability: {process_config: {denied_commands: [b]}}", "b.yaml, line 3: grader.capability: process_config.denied_commands has b", "process_config"},
		{graded + "{shell: cat /grader/a}\n  capability: {sandbox_tier: landlock}", "b.yaml, line 3: grader: on the landlock tier, /grader can only start an argument of command", "SBX_GRADER_DIR"},
		{"budget: {max_cost_usd: 0.15}\n" + graded + "{shell: b, capability: {model_providers: [openai]}}", `b.yaml, line 1: budget.max_cost_usd: $0.15 is below the $0.2 that job "1" may spend`, "raise"},
		{"job:\n  shell: a\n  requires: {gpu: ''}", "b.yaml, line 3: job.requires.gpu: is empty", "accept any"},
		{"job:\n  shell: a\n  requires: [gpu=]", `b.yaml, line 3: job.requires.0: "gpu=" has no value`, "accept any"},
		{"job:\n  shell: a\n  requires: [gpu, gpu=a100]", `b.yaml, line 3: job.requires.1: "gpu" is given twice`, "keep one"},
		{"job:\n  command: ls -l", `b.yaml, line 2: job.command: must be a list, got "ls -l"`, "shell"},
		{"job:\n  command: [a, null]", "b.yaml, line 2: job.command.1: must be text, got no value", "quotes"},
		{rows + "job:\n  shell: a\n  expect_stdout: '{{slice .text 1}}'", "d.jsonl, row 1 (line 1): b.yaml, line 4: job.expect_stdout: is blank, so any answer would pass", "exit code"},
		{"jobs:\n- id: a", "b.yaml, line 2: command: a job needs a command, a shell text or code", "shell"},
		{"job:\n  shell: a\n  timeout: 0", "b.yaml, line 3: job.timeout: must be at least 0.001, got 0", "5m"},
		{"job:\n  shell: a\n  files: {a/../b: x}", `b.yaml, line 3: files: "a/../b" is outside the working folder`, ".."},
		{"job:\n  shell: a\n  files: {a: x, ./a: y}", `b.yaml, line 3: job.files../a: "a" is given twice`, "keep one"},
		{"job:\n  shell: a\n  artifacts: [/workspace2/a]", `b.yaml, line 3: artifacts: "/workspace2/a" is outside the working folder`, "relative"},
		{"job:\n  shell: a\n  upload: [gone]", "b.yaml, line 3: job.upload.0: no such file or folder: gone", "folder"},
		{"job:\n  shell: a\n  upload: [../a]", `b.yaml, line 3: job.upload.0: "../a" would land outside the working folder`, "from: ../a"},
		{"job:\n  shell: a\n  upload: [{from: j.csv, to: ../a}]", `b.yaml, line 3: upload: "../a" is outside the working folder`, ".."},
		{"jobs:\n- {shell: a, id: 2}\n- {shell: a}", `b.yaml, line 3: jobs.1: duplicate id "2", first used by the job of line 2`, "task"},
		{"dataset: no.csv\njob: {shell: a}", "b.yaml, line 1: dataset: data set not found: no.csv", "folder"},
		{"dataset: head.csv\njob: {shell: a}", "b.yaml, line 1: dataset: head.csv has no rows", "columns"},
		{rows + "job: {shell: a, id: '{{.k}}'}", `d.jsonl, row 2 (line 3): b.yaml, line 2: job.id: duplicate id "1", first used by the job of row 1`, "task"},
		{rows + "job: {command: ['{{.text}}']}", `d.jsonl, row 2 (line 3): b.yaml, line 2: job.command.0: no field "text"`, `"k"`},
		{rows + "job: {shell: 'echo {{ .text }}'}", "b.yaml, line 2: job.shell: a field such as {{ .text }} is not allowed here, because the shell would run its value as code", "env"},
		{rows + "job: {shell: a, setup: {shell: 'echo {{.text}}'}}", "b.yaml, line 2: job.setup.shell: a field such as {{.text}} is not allowed here, because the shell would run its value as code", "env"},
		{"job:\n  shell: a\n  setup: pip install six", `b.yaml, line 3: job.setup: must be a mapping, got "pip install six"`, "shell"},
		{"job:\n  shell: a\n  setup: {shell: b, capability: {image: other}}", "b.yaml, line 3: setup.capability: must have the job's tier and image", "job's capability"},
		{"job:\n  shell: a\n  setup: {shell: b, capability: {model_providers: [openai]}}", "b.yaml, line 3: setup.capability: a set-up calls no model, since no budget covers it", "remove"},
		{"job:\n  shell: a\n  from: ''", "b.yaml, line 3: job.from: is blank", "checkpoint"},
		{rows + "join: {file: j.csv}\njob: {shell: a}", "b.yaml, line 2: join.on: is required", "on"},
		{rows + "join: {file: j.csv, on: k}\njob: {shell: a}", `d.jsonl, row 1 (line 1): no row of j.csv has the k "1"`, "exactly"},
		{rows + "join: {file: j.csv, on: text}\njob: {shell: a}", `j.csv, row 1 (line 2): no field "text" to join on`, "more"},
		{rows + "join: {file: d.jsonl, on: k}\njob: {shell: a}", `d.jsonl, row 2 (line 3): duplicate k "1", first used by row 1`, "one row"},
	} {
		must(t, os.WriteFile("b.yaml", []byte(c.text), 0o600))
		_, err := Load("b.yaml", Options{})
		if fmt.Sprint(err) != c.want || !strings.Contains(input.HintOf(err), c.hint) {
			t.Errorf("%q:\n got %v (%s)\nwant %s (%s)", c.text, err, input.HintOf(err), c.want, c.hint)
		}
	}
}

func TestBadJobLineIsNamed(t *testing.T) {
	inFolder(t, files{"b.jsonl": "{\"shell\": \"a\"}\n\n{\"shel\": \"a\"}\n"})
	_, err := Load("b.jsonl", Options{})
	equal(t, fmt.Sprint(err), "b.jsonl, line 3: shel: unknown key; the nearest known key is shell")
}

const templateBatch = `
vars: {num: 7, id: 007, f: 1.50, list: [a, 2], map: {b: 1}, none: null, flag: false, odd-name: x}
job:
  shell: "awk '{{print}}' ./a"
  stdin: %q
`

func TestTemplates(t *testing.T) {
	inFolder(t, nil)
	const tooLarge = "the job is larger than the limit of 64 MiB"
	for source, want := range map[string]string{
		"{{.num}} {{.id}} {{.f}} {{.flag}} {{.map.b}}":         "7 007 1.50 false 1",
		`{{join .list ","}} {{.list | join "-"}}`:              "a,2 a-2",
		"{{json .list}} {{json .none}} {{json .id}}":           `["a",2] null "007"`,
		`{{index . "odd-name"}} {{index .list 1}}`:             "x 2",
		`{{or .none "d"}} {{if .flag}}y{{else}}n{{end}}`:       "d n",
		`{{range $i, $e := .list}}{{$i}}{{$e}}{{$.id}}{{end}}`: "0a00712007",
		`{{printf "%03d %.1f %s" .num .f .id}} {{"{{"}}`:       "007 1.5 007 {{",

		"{{.list}}":                                  "{{.list}} is a list, not text",
		"{{with .map}}{{.}}{{end}}":                  "{{.}} is a mapping, not text",
		"{{.none}}":                                  "{{.none}} is null, not text",
		"{{print .list}}":                            "a value to print is a list, not text",
		`{{printf "%d" .f}}`:                         `printf cannot print "1.50" with %d`,
		"{{.map.c}}":                                 `no field "c"`,
		`{{index . "gone"}}`:                         `no field "gone"`,
		"{{index .list 2}}":                          `a list of 2 has no element "2"`,
		`{{join .num ","}}`:                          "join needs a list and a separator",
		"{{num}}":                                    `bad template: function "num" not defined`,
		"{{.odd-name}}":                              "bad template: bad character U+002D '-'",
		`{{define "a"}}{{end}}`:                      "define, block and template are not supported",
		`{{if 1}}{{template ""}}{{end}}`:             "define, block and template are not supported",
		"{{range 9000000000}}{{end}}":                "the template loops more than 1000000 times",
		`{{range 99}}{{printf "%999999s" 1}}{{end}}`: tooLarge,
		`{{$x := "a"}}{{range 99}}{{$x = print $x $x}}{{end}}`: tooLarge,
	} {
		must(t, os.WriteFile("b.yaml", fmt.Appendf(nil, templateBatch, source), 0o600))
		b, err := Load("b.yaml", Options{})
		if err != nil {
			if err.Error() != "b.yaml, line 5: job.stdin: "+want || input.HintOf(err) == "" {
				t.Errorf("%s:\n got %v\nwant %s", source, err, want)
			}
			continue
		}
		equal(t, each(t, b, func(j jobs.Job) string { return j.Shell + " < " + j.Stdin }), "awk '{{print}}' ./a < "+want)
		must(t, b.Close())
	}
}

// FuzzTemplate checks that any text either expands or is refused with a hint.
func FuzzTemplate(f *testing.F) {
	f.Add(`{{range .list}}{{printf "%s" . | json}}{{break}}{{else}}{{(index $ "map").b}}{{end}}`)
	f.Add(`{{with $x := .none}}{{$x.a}}{{else if lt .num 1}}{{slice .list 9}}{{end}}`)
	f.Fuzz(func(t *testing.T, source string) {
		doc, err := input.Parse(fileKind, "b.yaml", strings.NewReader(fmt.Sprintf(templateBatch, source)))
		if err != nil {
			return
		}
		compiled, err := compile(doc.Get("job"))
		if err == nil {
			_, err = compiled.expand(doc.Get("vars").Data().(fields))
		}
		if err != nil && (input.HintOf(err) == "" || strings.Contains(err.Error(), "runtime error")) {
			t.Errorf("got %v", err)
		}
	})
}
