package jobspec

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/jobs"
)

func wantFault(t *testing.T, given string, err error, want string) {
	t.Helper()
	if want == "" && err != nil || want != "" && (err == nil || err.Error() != want || input.HintOf(err) == "") {
		t.Errorf("%.60s:\n got %v\nwant %s", given, err, want)
	}
}

func TestJobValidate(t *testing.T) {
	digest := strings.Repeat("0f", 32)
	for _, c := range [][2]string{
		{`"files": {"a/b..c": ""}, "uploads": [{"to": ".", "sha256": "` + digest + `"}], "artifacts": [".", "**/*.{a,b}"]`, ""},
		{`"command": null, "shell": "ls", "env": {"a.b": ""}`, ""},
		{`"id": " "`, "id: must not be blank"},
		{`"sample": -1`, "sample: must not be negative"},
		{`"shell": "ls"`, "shell: cannot be given together with command"},
		{`"command": []`, "command: a job needs a command, a shell text or code"},
		{`"command": [""]`, "command: the program's name is empty"},
		{`"command": ["a", "\u0000"]`, "command: an argument holds a NUL character"},
		{`"command": null, "shell": "` + strings.Repeat("x", 128<<10) + `"`, "shell: an argument is longer than the 128 KiB that a program can be given"},
		{`"env": {"A=B": ""}`, `env: "A=B" is not a variable's name`},
		{`"env": {"A": "\u0000"}`, `env: "A" holds a NUL character`},
		{`"files": {"../a": ""}`, `files: "../a" is outside the working folder`},
		{`"files": {"/a": ""}`, `files: "/a" is outside the working folder`},
		{`"files": {"a//b": ""}`, `files: "a//b" is not a clean path`},
		{`"files": {"..\\a": ""}`, `files: "..\\a" holds a backslash or a NUL character`},
		{`"files": {".": ""}`, `files: "." is the working folder, not a file`},
		{`"files": {"a": "", "a/b/c": ""}`, `files: "a" is a file, so it cannot hold "a/b/c"`},
		{`"uploads": [{"to": "a/../..", "sha256": "` + digest + `"}]`, `upload: "a/../.." is outside the working folder`},
		{`"uploads": [{"to": "a", "sha256": "../x"}]`, `upload: "../x" is not a digest`},
		{`"artifacts": ["{a,..}/b"]`, `artifacts: "{a,..}/b" is outside the working folder`},
		{`"artifacts": ["a["]`, `artifacts: "a[" is not a valid glob`},
		{`"capability": null`, "capability: is required"},
		{`"capability": {"resource_limits": {"max_pids": 0}}`, "capability validation error: resource_limits.max_pids: must be at least 1, got 0"},
	} {
		job := jobs.Job{ID: "1", Command: []string{"ls"}, Capability: capability.Default()}
		if err := json.Unmarshal([]byte("{"+c[0]+"}"), &job); err != nil {
			t.Fatal(err)
		}
		wantFault(t, c[0], Validate(&job), c[1])
	}
}

func TestSettingsValidate(t *testing.T) {
	for _, c := range [][2]string{
		{`"name": "é b", "priority": -5, "max_running": 2, "budget": {"max_cost_usd": 5}`, ""},
		{`"name": "a\nb"`, "name: must be one line of at most 255 bytes"},
		{`"budget": {"max_cost_usd": 1e30}`, "budget.max_cost_usd: must be from 0 to 1000000000"},
		{`"budget": {"max_tokens": -1}`, "budget.max_tokens: must be from 0 to 1000000000000000"},
		{`"priority": 1000001`, "priority: must be from -1000000 to 1000000"},
		{`"max_running": -1`, "max_running: must be from 0 to 1000000"},
	} {
		var s jobs.Settings
		if err := json.Unmarshal([]byte("{"+c[0]+"}"), &s); err != nil {
			t.Fatal(err)
		}
		wantFault(t, c[0], ValidateSettings(s), c[1])
	}
}

func TestArgv(t *testing.T) {
	if got := Argv((&jobs.Job{Shell: "a | b"})); !slices.Equal(got, []string{"sh", "-c", "a | b"}) {
		t.Errorf("got %q", got)
	}
	if got := Argv((&jobs.Job{Command: []string{"a", "|"}})); !slices.Equal(got, []string{"a", "|"}) {
		t.Errorf("got %q", got)
	}
}
