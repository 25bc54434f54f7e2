package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestBadInputIsExplainedAndSubmitsNothing(t *testing.T) {
	w := sandboxed(t)
	w.write("rows.jsonl", "{\"n\": 1, \"k\": \"a\"}\n{\"n\": 2, \"k\": \"b\"}\n\n{\"k\": \"a\"}\n")
	w.write("broken.jsonl", "{\"n\": 1}\n{\"n\": }\n")
	w.write("cap.yaml", "resource_limits:\n  max_memory: 1\n")
	const good = "jobs:\n  - shell: 'true'\n"
	for name, c := range map[string]struct{ batch, place, cause string }{
		"syntax":           {good + "  - command: [a\n", "b.yaml, line 3", "YAML parse error"},
		"syntax of a row":  {"dataset: broken.jsonl\njob: {shell: 'true'}", "broken.jsonl, line 2", "JSON"},
		"unknown key":      {good + "    timeuot: 3\n", "b.yaml, line 3", "the nearest known key is timeout"},
		"capability key":   {"capability: cap.yaml\n" + good, "cap.yaml, line 2", "the nearest known key is max_memory_mb"},
		"template field":   {"dataset: rows.jsonl\njob: {command: [echo, '{{.n}}']}", "rows.jsonl, row 3 (line 4)", `no field "n"`},
		"field in shell":   {"dataset: rows.jsonl\njob:\n  shell: echo {{.k}}", "b.yaml, line 3", "env"},
		"duplicate id":     {"dataset: rows.jsonl\njob: {id: '{{.k}}', shell: 'true'}", "rows.jsonl, row 3", `duplicate id "a"`},
		"missing upload":   {good + "  - shell: 'true'\n    upload: [absent.py]\n", "b.yaml, line 4", "no such file or folder: absent.py"},
		"missing data set": {"dataset: absent.csv\njob: {shell: 'true'}", "b.yaml, line 1", "absent.csv"},
		"tier":             {good + "  - shell: 'true'\n    capability: {sandbox_tier: firecracker}\n", "b.yaml, line 4", "firecracker tier is not available"},
		"restriction":      {good + "capability:\n  filesystem_config: {denied_paths: [/x]}\n  sandbox_tier: process\n", "b.yaml, line 4", "cannot enforce"},
		"layout":           {good + "capability:\n  workdir: /usr/src/x\n", "b.yaml, line 4", "read-only"},
		"small budget":     {good + "budget: {max_cost_usd: 0.01}\n", "b.yaml, line 3", "budget"},
	} {
		w.write("b.yaml", c.batch)
		got := w.sbx("submit", "b.yaml", "--results", "out.jsonl")
		if got.code != 2 || got.stdout != "" || !strings.Contains(got.stderr, c.place) ||
			!strings.Contains(got.stderr, c.cause) || !strings.Contains(got.stderr, "\nhint: ") {
			t.Errorf("%s: want %q and %q with a hint, got %v", name, c.place, c.cause, got)
		}
	}

	w.write("b.yaml", "dataset: rows.jsonl\njob: {shell: 'true'}")
	for cause, flags := range map[string][]string{
		"the batch reads it": {"--results", "rows.jsonl"}, "no such file": {"--results", "absent/out.jsonl"}, "is a folder": {"--results", "."},
		"--slots": {"--slots", "0"}, "--limit": {"--limit", "0"}, "--set": {"--set", "novalue"}, "--tier": {"--tier", "secomp"}, "unknown flag": {"--bogus"},
	} {
		w.expect(w.sbx(append([]string{"submit", "b.yaml"}, flags...)...), 2, cause, "hint: ")
	}
	equal(w, "a dry run's jobs", strings.Count(w.ok("submit", "b.yaml", "--dry-run", "--limit", "2"), "\n"), 2)
	equal(w, "batches", w.ok("status", "--json"), "")
	equal(w, "files", w.tree("."), "b.yaml broken.jsonl cap.yaml rows.jsonl")
}

func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	w := newWorld(t, 0)
	w.wrapper = []string{"/bin/sh", "-c", `ulimit -d 1048576 && exec "$@"`, "sh"}
	const mib = 1 << 20
	repeat := strings.Repeat
	// A gzip file may be many members in a row, so a large one is cheap to make.
	packed := func(text string) string {
		var b bytes.Buffer
		z := gzip.NewWriter(&b)
		_, err := z.Write([]byte(text))
		must(t, errors.Join(err, z.Close()))
		return b.String()
	}
	w.write("empty.csv.gz", packed("a\n")+repeat(packed(repeat("\n", mib)), 4096))
	w.write("values.jsonl.gz", packed(`{"a": [`)+repeat(packed(repeat("1,", mib)), 2048))
	w.write("cell.csv", "a\n"+repeat("x", 64*mib+1))
	must(t, os.Truncate(w.write("sparse", ""), 16<<30+1))
	laughs := "vars:\n  a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		laughs += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i+1, repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	// Each copy is 1.5 MiB as JSON.
	copies := func(n int) string { return `[&s "` + repeat(`\e`, mib/4) + `"` + repeat(", *s", n) + "]" }
	rows := func(name string) string { return "dataset: " + name + "\njob: {shell: 'true'}" }
	template := func(text string) string { return "job: {shell: cat, stdin: '" + text + "'}" }
	const largeJob, settings = "the job is larger than the limit of 64 MiB", "over the limit of 1 MiB or 100000 values"

	for name, c := range map[string]struct{ batch, cause string }{
		"a large file":       {repeat("x", 64*mib+1), "is larger than the limit of 64 MiB"},
		"a large row":        {rows("cell.csv"), "the row is larger than the limit of 64 MiB"},
		"many values":        {rows("values.jsonl.gz"), "2000000 values"},
		"gzip":               {rows("empty.csv.gz"), "unpacks to more than 500 times its size"},
		"many lines":         {repeat("- a\n", mib), "1000000 lines and list items"},
		"nesting":            {"vars: " + repeat("[", 201) + repeat("]", 201), "more than 200 levels"},
		"endless nesting":    {repeat(`{"a":`, 900_000), "depth"},
		"aliases of aliases": {laughs, "aliases expand to more than 2000000 values"},
		"aliases of text":    {"vars: " + copies(1025), "or 256 MiB"},
		"aliases in a job":   {"jobs: [{shell: 'true', context: {a: " + copies(1000) + "}}]", largeJob},
		"aliases as JSON":    {"vars: {a: " + copies(1000) + "}\n" + template("{{json .a}}"), largeJob},
		"a large capability": {"capability: {denied_hosts: " + copies(1) + "}", settings},
		"a long capability":  {"capability: {denied_hosts: [" + repeat("a,", 100_000) + "]}", settings},
		"a long template":    {template("{{and " + repeat("1 ", mib) + "}}"), "over the limit of 1 MiB"},
		"many actions":       {template(repeat("{{if 1}}", 10_001)), "10000 actions"},
		"template output":    {template(`{{range 9999}}` + repeat("x", mib/2) + `{{end}}`), largeJob},
		"text that doubles":  {template(`{{$x := "<"}}{{range 99}}{{$x = js $x $x}}{{end}}`), largeJob},
		"a silent loop":      {template("{{range 9000000000}}{{end}}"), "loops more than 1000000 times"},
		"many samples":       {"samples: 10000001", "must be from 1 to 10000000"},
		"large samples":      {"samples: 10000000\n" + template(repeat("x", 8<<10)), "larger than the limit of 64 GiB"},
		"a long id":          {"job: {shell: 'true', id: " + repeat("x", 4097) + "}", "longer than 4096 bytes"},
		"a long argument":    {"job: {shell: " + repeat("x", 128<<10) + "}", "longer than the 128 KiB"},
		"a large upload":     {"job: {shell: 'true', upload: sparse}", "larger than the limit of 16 GiB"},
	} {
		w.write("b.yaml", c.batch)
		got := w.sbx("submit", "b.yaml", "--dry-run")
		if got.code != 2 || got.stdout != "" || !strings.Contains(got.stderr, c.cause) || !strings.Contains(got.stderr, "\nhint: ") {
			t.Errorf("%s: want %q with a hint, got %v", name, c.cause, got)
		}
	}
	for _, kind := range []string{"providers", "tools"} {
		w.expect(w.sbx("run", "--"+kind, w.write("large.yaml", kind+": "+copies(1000)), "true"), 125, settings, "hint: ")
	}
	for pattern, cause := range map[string]string{
		`(a+)+$`:                           "took more than 1s",
		`(?:(|a){2000000000}){2000000000}`: "repeats multiply to more than 1000000 parts",
		repeat("a", 32<<10+1):              "longer than 32 KiB",
	} {
		w.write("cap.yaml", "rules: [{name: r, action: allow, condition: {field: code, operator: matches, value: '"+pattern+"'}}]")
		if got := w.sbx("check", "--config", "cap.yaml", "--command", repeat("a", 60)+"!"); got.code != 1 || !strings.Contains(got.stdout, cause) {
			t.Errorf("%.40s: want a denial with %q, got %v", pattern, cause, got)
		}
	}
}

func TestADataDirectoryThatCannotBeUsed(t *testing.T) {
	w := newWorld(t, 0)
	w.env = append(w.env, "SBX_DATA_DIR="+w.write("a file", ""))
	for code, args := range map[int][]string{1: {"status"}, 3: {"submit", "--", "true"}, 125: {"run", "true"}} {
		w.expect(w.sbx(args...), code, "cannot use the data directory", "hint: name one that you can write")
	}
}

func TestAGrantThatCannotBeGivenWarns(t *testing.T) {
	w := sandboxed(t)
	w.write("cap.yaml", "network_egress_rules: [{domain: 'https://example.com'}]")
	w.expect(w.sbx("validate", "cap.yaml"), 0, "warning: ", "network_egress_rules")
	const interfaces = "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -c -w lo; tail -n +2 /proc/net/route | wc -l"
	equal(w, "loopback and routes", w.expect(w.sbx("run", "--config", "cap.yaml", "sh", "-c", interfaces), 0, "warning: ").stdout, "1\n0\n")
	w.expect(w.sbx("submit", "--config", "cap.yaml", "--", "true"), 0, "warning: ", "network_egress_rules")
}

func TestFilesAsPeopleSaveThemGiveTheSameResults(t *testing.T) {
	w := sandboxed(t)
	clean := map[string]string{
		"cap.yaml": "sandbox_tier: seccomp\nresource_limits:\n  max_memory_mb: 256\n  max_output_bytes: 256\n",
		"rows.csv": "id,word\n007,café\n2,\"two, three\"\n",
		"b.yaml": "capability: cap.yaml\ndataset: rows.csv\njob:\n  id: '{{.id}}'\n  command: [sh, main.sh]\n" +
			"  files:\n    word: '{{.word}}'\n    main.sh: |\n      cat word\n      seq 100\n",
	}
	run := func(save func(name, text string) string) string {
		for name, text := range clean {
			w.write(name, save(name, text))
		}
		verdicts := w.ok("validate", "cap.yaml") + w.ok("validate", "b.yaml")
		for _, r := range w.submit(0, "b.yaml") {
			verdicts += fmt.Sprintf("%s %s %s %v %q\n", r.ID, r.Status, r.Tier, r.Truncated, r.Stdout)
		}
		return verdicts
	}
	want := run(func(_, text string) string { return text })
	if !strings.Contains(want, `007 completed seccomp true "café1\n`) || !strings.Contains(want, `"two, three1\n`) {
		t.Fatalf("clean files gave %s", want)
	}

	replace := func(pairs ...string) func(_, text string) string {
		return func(_, text string) string { return strings.NewReplacer(pairs...).Replace(text) }
	}
	inUTF16 := func(order binary.AppendByteOrder) func(_, text string) string {
		return func(_, text string) string {
			var b []byte
			for _, unit := range utf16.Encode([]rune("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"))) {
				b = order.AppendUint16(b, unit)
			}
			return string(b)
		}
	}
	for name, save := range map[string]func(name, text string) string{
		"BOM":            func(_, text string) string { return "\uFEFF" + text },
		"CRLF":           replace("\n", "\r\n"),
		"UTF-16LE":       inUTF16(binary.LittleEndian),
		"UTF-16BE":       inUTF16(binary.BigEndian),
		"blank lines":    func(_, text string) string { return "\n" + strings.Replace(text, "\n", "\n\n", 2) + "\n\n" },
		"semicolons":     replace("id,word", "id;word", "007,", "007;", `2,"two, three"`, "2;two, three"),
		"letter case":    replace("seccomp", "Seccomp"),
		"quoted numbers": replace("256", `"256"`),
	} {
		equal(w, name, run(save), want)
	}
}

func TestADryRunShowsABatchThatIsForAnotherMachine(t *testing.T) {
	w := sandboxed(t)
	mounts := job{"filesystem_config": job{"mounts": []job{{"host": "/absent", "path": "/data"}}}}
	file := w.batch("elsewhere", job{"shell": "true", "requires": job{"gpu": "a100"}},
		job{"shell": "true", "capability": job{"sandbox_tier": "firecracker"}}, job{"shell": "true", "capability": mounts})
	got := w.expect(w.sbx("submit", file, "--dry-run"), 0, "warning: it would not run here", "gpu=a100", "firecracker", "/absent")
	equal(w, "jobs", strings.Count(got.stdout, "\n"), 3)
	w.expect(w.sbx("submit", file), 2, "gpu=a100")
	w.expect(w.sbx("submit", file, "--dry-run", "--tier", "process"), 2, "cannot mount host paths")
}

func TestValidateKnowsTheOperatorsFiles(t *testing.T) {
	w := newWorld(t, 0)
	for key, entry := range map[string]string{"providers": "{name: a, api: openai, base_url: 'http://127.0.0.1:1'}", "tools": "{name: a, command: [sh]}"} {
		good := w.write("good.yaml", key+": ["+entry+"]")
		equal(w, "verdict", w.ok("validate", good, "--output", "json"), `{"valid": true, "for": "--`+key+`"}`+"\n")
		w.expect(w.sbx("validate", w.write("bad.yaml", key+":\n- {names: a}")), 1, "bad.yaml, line 2", "the nearest known key is name")
		w.expect(w.sbx("run", "--config", good, "true"), 125, "hint: define those in a file for --"+key)
	}
}

func TestMessagesSayWhatToDoNext(t *testing.T) {
	w := sandboxed(t)
	spends := job{"shell": ask + `post $SBX_USAGE_URL '{"cost_usd": 0.05}'`}
	line, err := json.Marshal(spends)
	must(t, err)
	w.write("b.yaml", fmt.Sprintf("budget: {max_cost_usd: 0.12}\njobs: [%s, %[1]s]", line))
	w.expect(w.sbx("submit", "b.yaml"), 1, "hint: a job starts only if its whole cap fits", "--max-cost-usd N")
	w.expect(w.sbx("audit", "--export", "absent/out.json"), 1, "absent/out.json: no such file")
	w.expect(w.sbx("run", "--server", "127.0.0.1:1", "-e", "A=1", "true"), 0, "warning: sbx run always uses this machine")
}

func TestAnUnsetVariableInAFlagIsAnError(t *testing.T) {
	w := newWorld(t, 0)
	for _, line := range []string{
		"status --data-dir", "submit b.yaml --results", "submit b.yaml --providers", "artifacts b --to", "audit --clear --batch", "report b --by", "check --env A --config",
	} {
		words := strings.Fields(line)
		w.expect(w.sbx(append(words, "")...), 2, words[len(words)-1]+" is empty")
	}
}
