package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/client"
	"sbx/jobs"
)

// call is a shell function: call NAME JSON prints a tool's answer and its status.
const call = `call() { curl -s -w ' %{http_code}\n' "$SBX_TOOLS_URL/$1" --data-binary "$2" | tr -d '\n'; echo; }; `

func TestASandboxCallsTheToolsOfItsAllowlistAndSeesNoOther(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	endpoint := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "down") {
			rw.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = fmt.Fprintf(rw, `{"got": %s, "signed": %t}`, body, r.Header.Get("Authorization") == "Bearer s3cret")
	}))
	defer endpoint.Close()
	w.env = append(w.env, "WEB_TOKEN=s3cret")
	w.write("tools.yaml", `tools:
- {name: shout, description: Louder., command: [sh, -c, 'tr a-z A-Z']}
- {name: text, command: [sh, -c, 'echo $SBX_TOOL; ls tools.yaml']}
- {name: broken, command: [sh, -c, 'echo it broke >&2; exit 1']}
- {name: slow, command: [sleep, 600], timeout: 0.1}
- {name: web, url: "`+endpoint.URL+`", token_env: WEB_TOKEN}
- {name: hidden, command: [touch, called]}`)
	own := job{
		"tool_allowlist": []string{"shout", "text", "broken", "slow", "web"},
		"rules":          []job{{"name": "r", "action": "deny", "message": "not that", "condition": job{"field": "args.path", "operator": "contains", "value": "/etc"}}},
	}
	results := w.submit(3, "--tools", "tools.yaml", w.batch("tools", job{"capability": own, "shell": call + `curl -s $SBX_TOOLS_URL
		call shout '{"a": ["$(b)", 1.50]}'; call text; call broken; call slow; call web '{"q": 1}'
		call hidden; call absent; call shout '{"path": "\/etc"}'; call shout '{"path": "/etc", "path": "x"}'; call shout '{'`},
		job{"capability": own, "shell": call + `call web '"down"'; false`}))
	equal(w, "answers", results[0].Stdout, `{"tools":[{"name":"shout","description":"Louder."},{"name":"text"},{"name":"broken"},{"name":"slow"},{"name":"web"}]}
{"A":["$(B)",1.50]} 200
"text\ntools.yaml" 200
{"error":"it broke"} 422
{"error":"the tool slow gave no answer within 100ms"} 504
{"got":{"q":1},"signed":true} 200
{"error":"tool_allowlist has no such tool"} 404
{"error":"tool_allowlist has no such tool"} 404
{"error":"Policy denied: not that"} 403
{"PATH":"X"} 200
{"error":"the arguments are not JSON"} 400
`)
	equal(w, "the hidden tool ran", w.sh("test -e called").code, 1)
	equal(w, "refusals in the audit log", actions(w.audit("tools", "--denied")), strings.TrimSpace(strings.Repeat("tool:call ", 4)))
	contains(w, "a failure after the tool's own", fmt.Sprint(results[1].Status, ": ", results[1].Message), "error: the tool web is unavailable")

	w.write("absent.yaml", "tool_allowlist: [absent]")
	w.expect(w.sbx("submit", "--tools", "tools.yaml", "--config", "absent.yaml", "--", "true"), 2, "does not have the tool absent")
	w.expect(w.sbx("run", "--config", "absent.yaml", "true"), 125, "absent.yaml, line 1", "--tools")
	for text, want := range map[string]string{
		"tools: [{name: a, command: [no-such-program]}]":            "cannot run",
		"tools: [{name: a, command: echo}]":                         "must be a list",
		"tools: [{name: a}]":                                        "needs a command or a url",
		"tools: [{name: a b, command: [cat]}]":                      "not a valid name",
		"tools: [{name: a, url: 'example.test/x'}]":                 "not an http or https URL",
		"tools: [{name: a, url: 'http://x.test', token_env: NONE}]": "names no variable that is set",
		"tools: [{name: a, command: [cat]}, {name: a, comand: []}]": "command",
	} {
		w.expect(w.sbx("run", "--tools", w.write("bad.yaml", text), "true"), 125, "bad.yaml, line 1", want, "hint: ")
	}
}

func TestAProgramServesItsFunctionsToItsOwnSandboxesAndJobs(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	server := w.serve()
	w.join()
	c := w.client("ada")
	serving, stop := context.WithCancel(t.Context())
	defer stop()
	type pair struct{ A, B int }
	toolbox, err := c.ServeTools(serving,
		client.Func("divide", "", func(_ context.Context, p pair) (int, error) { return p.A / p.B, nil }),
		client.Func("who", "", func(ctx context.Context, _ struct{}) (string, error) { return client.Caller(ctx), nil }),
		client.Func("unlisted", "", func(context.Context, any) (any, error) { return nil, errors.New("it was called") }))
	must(t, err)
	own, err := capability.Parse("own", []byte(patient+"tool_allowlist: [divide, who]"))
	must(t, err)
	if _, err := w.client("eve").CreateSandbox(t.Context(), client.SandboxOptions{Capability: own}); err == nil || !strings.Contains(err.Error(), "the tool divide") {
		t.Errorf("without the toolbox: %v", err)
	}
	made, err := c.CreateSandbox(t.Context(), client.SandboxOptions{Capability: own, Toolbox: toolbox})
	must(t, err)
	b := box{w, made.ID}
	b.prints(`3 200
{"error":"the tool divide failed: panic: runtime error: integer divide by zero"} 422
"`+b.id+`" 200
{"error":"tool_allowlist has no such tool"} 404`, call+`call divide '{"a": 7, "b": 2}'; call divide '{"a": 1}'; call who; call unlisted`)

	server.kill()
	server.restart()
	w.until("the program serves again", func() bool { return b.exec(call+`call divide '{"a": 4, "b": 2}'`).stdout == "2 200\n" })
	submission, err := client.NewSubmission(jobs.Settings{}, jobs.Job{Shell: call + "call who", Capability: own})
	must(t, err)
	submission.Toolbox = toolbox
	batch, err := c.RunBatch(t.Context(), submission, func(r *jobs.Result) error {
		equal(w, "a job's call", r.Stdout, `"`+r.JobID+`" 200`+"\n")
		return nil
	})
	must(t, err)
	equal(w, "completed", batch.Counts[jobs.Completed], 1)
	stop()
	w.until("its end is noticed", func() bool { return strings.HasSuffix(b.exec(call+"call who").stdout, `is not connected"} 503`+"\n") })
}
