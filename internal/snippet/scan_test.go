package snippet

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"sbx/capability"
	"sbx/internal/testbed"
)

func nothingGranted() *capability.Capability {
	c := capability.Default()
	c.Filesystem.Mode = capability.NoFiles
	return c
}

func places(findings []Finding) string {
	var parts []string
	for _, f := range findings {
		parts = append(parts, fmt.Sprintf("%d:%d %s", f.Line, f.Column, f.Pattern))
	}
	return strings.Join(parts, ", ")
}

func TestExamples(t *testing.T) {
	for l, list := range examples {
		for _, e := range list {
			if got := places(Scan(l, e.code, nothingGranted())); got != e.want {
				t.Errorf("%s %q:\n got %s\nwant %s", l, e.code, got, e.want)
			}
		}
	}
}

func TestEachGrantLiftsOnlyItsGroup(t *testing.T) {
	const spawn, net, file = "Process spawn not allowed", "Network access not allowed", "File access not allowed"
	for lifted, grants := range map[string][]func(*capability.Capability){
		spawn: {func(c *capability.Capability) { c.Permissions = []string{capability.PermSpawn} }},
		net: {
			func(c *capability.Capability) { c.Egress = []capability.EgressRule{{Domain: "example.com"}} },
			func(c *capability.Capability) { c.ModelProviders = []string{"openai"} },
			func(c *capability.Capability) { c.ToolAllowlist = []string{"search"} },
			func(c *capability.Capability) { c.Permissions = []string{capability.PermListen} },
		},
		file: {
			func(c *capability.Capability) { c.Filesystem.Mode = capability.ReadOnly },
			func(c *capability.Capability) { c.Filesystem.Mode = capability.ReadWrite },
		},
	} {
		for l, code := range map[Language]string{
			python: "eval(a); import socket; open(f)", javascript: "eval(a); fetch(u); require('fs')",
			ruby: "eval(a); require 'socket'; File.read(f)", sh: "curl x > f",
		} {
			want := slices.DeleteFunc([]string{spawn, net, file}, func(r string) bool { return r == lifted || l == sh && r == spawn })
			for i, grant := range grants {
				c := nothingGranted()
				grant(c)
				if got := Scan(l, code, c); !slices.EqualFunc(got, want, func(f Finding, r string) bool { return f.Reason == r && f.Grant != "" }) {
					t.Errorf("%s, grant %d against %q: got %v", l, i, lifted, got)
				}
			}
		}
	}
}

func TestDescribe(t *testing.T) {
	findings := Scan(python, "import subprocess, socket\nopen(a); eval(b); exec(c)", nothingGranted())
	const three = "Code contains denied patterns: line 1:8 subprocess (Process spawn not allowed); " +
		"line 1:20 socket (Network access not allowed); line 2:1 open (File access not allowed)"
	for n, want := range map[int]string{0: "", 3: three, 5: three + "; +2 more"} {
		if got := Describe(findings[:n]); got != want {
			t.Errorf("%d findings: got %q", n, got)
		}
	}
}

func TestWithdrawnFindingsLeaveRoomForOthers(t *testing.T) {
	code := strings.Repeat("eval(a)\n", 5000) + strings.Repeat("exec(a); import socket\n", 5000) + "def eval(a): pass"
	got := Scan(python, code, nothingGranted())
	if len(got) != 100 || places(got[:1]) != "5001:1 exec" || places(got[99:]) != "5050:17 socket" {
		t.Errorf("got %s", places(got))
	}
}

func TestFindingsAcrossTheWindowsEdge(t *testing.T) {
	for n := 15*reach - 8; n < 16*reach+8; n++ {
		got := places(Scan(python, strings.Repeat("\n", n)+"a.eval(b); os.system(c)", nothingGranted()))
		if want := fmt.Sprintf("%d:12 os.system", n+1); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

// Quadratic time would take hours on these, and unbounded recursion the whole stack.
func TestRepetitionIsReadInLinearTime(t *testing.T) {
	for _, unit := range []string{"(", "${", "$(", "$((", "`${", `f"{`, `f"{a:{`, `"#{`, "<<A ", "<<A\n#{", "<<A\n$(", "a /", "/[", "a.", "from ", "import a,", "eval(", "\\", "`"} {
		code := strings.Repeat(unit, 1<<20/len(unit))
		for _, l := range []Language{python, javascript, ruby, sh} {
			start := time.Now()
			Scan(l, code, nothingGranted())
			if took := time.Since(start); took > 20*time.Second {
				t.Errorf("%s took %v on %q", l, took, unit)
			}
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, d := range languages {
		for _, e := range examples[d.name] {
			f.Add(e.code)
		}
	}
	f.Fuzz(func(t *testing.T, code string) {
		lines := strings.Split(code, "\n")
		for _, d := range languages {
			var last Finding
			for i, x := range Scan(d.name, code, nothingGranted()) {
				inside := x.Line >= 1 && x.Line <= len(lines) && x.Column >= 1 && x.Column <= utf8.RuneCountInString(lines[x.Line-1])
				ordered := x.Line > last.Line || x.Line == last.Line && x.Column >= last.Column
				if !inside || !ordered || i >= maxFindings || x.Pattern == "" || x.Reason == "" {
					t.Fatalf("%s: finding %d is %+v, after %+v", d.name, i, x, last)
				}
				last = x
			}
		}
	})
}

func TestHumanEval(t *testing.T) {
	file, err := os.Open("../../../shared/data/humaneval/HumanEval.jsonl.gz")
	if err != nil {
		testbed.Without(t, "this test reads ../shared/data/humaneval: %v", err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	var flagged []string
	tasks := 0
	for rows := json.NewDecoder(text); rows.More(); tasks++ {
		var row map[string]string
		if err := rows.Decode(&row); err != nil {
			t.Fatal(err)
		}
		for _, f := range Scan(python, row["prompt"]+row["canonical_solution"]+"\n"+row["test"], nothingGranted()) {
			flagged = append(flagged, row["task_id"]+" "+f.Pattern)
		}
	}
	// That task's solution ends in return eval(expression).
	if want := []string{"HumanEval/160 eval"}; tasks != 164 || !slices.Equal(flagged, want) {
		t.Errorf("of %d tasks, flagged %q, want %q", tasks, flagged, want)
	}
}
