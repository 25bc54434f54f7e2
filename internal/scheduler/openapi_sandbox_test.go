package scheduler_test

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sbx/capability"
	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/seccomp"
	"sbx/internal/wire"
	"sbx/internal/worker"
	"sbx/jobs"
)

// demo is the sandbox that the document's example makes.
const demo = " /v1/sandboxes/demo"

func TestOpenAPIDescribesASandboxsTraffic(t *testing.T) {
	const id = "0123456789ab"
	a := serveChecked(t)
	ada, bob := a.issue(access.User, "ada"), a.issue(access.User, "bob")
	create := "PUT /v1/sandboxes/" + id
	a.refuse(ada, 409, api.CodeRefused, create, jsonBody(`{"wait_seconds": 0}`))
	a.startWorker()

	a.refuse(ada, 404, api.CodeNoSandbox, "GET"+demo, requestBody{})
	a.send(ada, 400, "PUT"+demo, jsonBody(`{}`))
	a.send(ada, 400, create, jsonBody(`{"capability": {"unknown": 1}}`))
	a.send(ada, 403, create, jsonBody(`{"home": "home"}`))
	a.send(ada, 404, create, jsonBody(`{"from": "missing"}`))
	a.send(ada, 404, create, jsonBody(`{"parts": ["`+digest("missing")+`"]}`))
	a.send(ada, 200, create, jsonBody(a.example("Creation")))
	if again := fromJSON[jobs.Sandbox](t, a.send(ada, 200, create, jsonBody(`{}`))); again.Name != "demo" {
		t.Errorf("a repeated request gave %+v", again)
	}
	a.send(ada, 409, "PUT /v1/sandboxes/0123ffffffff", jsonBody(a.example("Creation")))
	a.refuse(ada, 429, api.CodeNoRoom, "PUT /v1/sandboxes/0123ffffffff", jsonBody(`{"wait_seconds": 0, "capability": {"resource_limits": {"max_memory_mb": 1024}}}`))
	a.call(bob, 200, "GET /v1/sandboxes")
	a.call(bob, 200, "GET /v1/sandboxes/0123")
	a.call(bob, 200, "GET /v1/workers")

	a.runCommands(ada)
	a.moveFiles(ada)
	for _, protocol := range []func(*http.Protocols){http1, http2} {
		a.useTerminal(protocol, ada)
		a.forward(protocol, ada)
	}
	a.callTool(ada)
	a.saveAndRestore(ada, bob)

	uses := map[string]requestBody{
		"POST" + demo + "/exec": jsonBody(a.example("Exec")), "POST" + demo + "/execs/1/window": jsonBody(a.example("Window")),
		"GET" + demo + "/file?path=x": {}, "PUT" + demo + "/file?path=x": {}, "GET" + demo + "/archive?path=x": {}, "PUT" + demo + "/archive?path=x": {},
		"POST" + demo + "/ports/0": {}, "POST" + demo + "/restore": jsonBody(`{"checkpoint": "saved"}`), "PUT /v1/checkpoints/other": jsonBody(a.example("Saving")),
	}
	for request, body := range uses {
		a.refuse(bob, 403, api.CodeRefused, request, body)
	}
	a.send(operator, 200, "POST"+demo+"/exec", jsonBody(a.example("Exec")))
	running := a.start(http1, ada, jobs.Exec{Shell: "echo ready; cat"})
	a.call(bob, 200, "DELETE"+demo)
	if last := next[api.ExecLine](running.stream); last.Problem == nil || last.Problem.Code != api.CodeEnded {
		t.Errorf("the stream of a destroyed sandbox ends with %+v", last)
	}
	running.finish()
	for request, body := range uses {
		a.refuse(ada, 410, api.CodeEnded, request, body)
	}
	a.call(ada, 200, "DELETE /v1/sandboxes/"+id)
	a.refuse(bob, 403, api.CodeRefused, "DELETE /v1/checkpoints/saved", requestBody{})
	a.call(ada, 200, "DELETE /v1/checkpoints/saved")
	a.call(bob, 404, "DELETE /v1/checkpoints/saved")
	if events := a.call(bob, 200, "GET /v1/audit?sandbox=demo"); !strings.Contains(events, `"category":"execution"`) {
		t.Errorf("the audit log has no command: %s", events)
	}

	a.covers(true)
}

func TestTheSandboxOfAStoppedWorkerIsAuditedAsLostOnce(t *testing.T) {
	const id = "0123456789ab"
	a := serveChecked(t)
	stop := a.startWorker()
	a.send(operator, 200, "PUT /v1/sandboxes/"+id, jsonBody(`{}`))
	stop()
	if got := fromJSON[jobs.Sandbox](t, a.call(operator, 200, "GET /v1/sandboxes/"+id)).Status; got != jobs.SandboxLost {
		t.Errorf("it is %s", got)
	}
	var got []string
	for line := range strings.Lines(a.call(operator, 200, "GET /v1/audit?sandbox="+id)) {
		e := fromJSON[jobs.Event](t, line)
		got = append(got, fmt.Sprint(e.Action, ": ", e.Details["reason"]))
	}
	if want := []string{"created: <nil>", "lost: its worker was stopped"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// startWorker runs one with the seccomp tier and 1024 MB until stop is called or the test ends.
func (a *checkedAPI) startWorker() (stop func()) {
	t := a.t
	t.Helper()
	machine, err := host.Open(host.Config{DataDir: t.TempDir(), Path: "/usr/bin:/bin"})
	must(t, err)
	t.Cleanup(func() { must(t, machine.Close()) })
	tier, err := seccomp.New(machine)
	if err == nil {
		t.Cleanup(func() { must(t, tier.Close()) })
		ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience(time.Minute))
		defer cancel()
		_, err = tiers.Probe(ctx, tier)
	}
	if err != nil {
		testbed.Lacking(t, string(capability.TierSeccomp), err)
	}
	network, err := worker.NewNetwork(worker.NetworkConfig{})
	must(t, err)
	config := worker.Config{
		Queue: a.broker.Connect(), Tiers: map[capability.Tier]tiers.Tier{capability.TierSeccomp: tier}, Network: network, Log: slog.New(slog.DiscardHandler),
		Offer: jobs.Offer{Slots: 1, MemoryMB: 1024, Providers: []string{}, Labels: map[string]string{}, Paths: []string{}},
	}
	stopped := make(chan error)
	running, cancel := context.WithCancel(t.Context())
	go func() { stopped <- worker.Run(running, config) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-stopped)
	})
	t.Cleanup(stop)
	return stop
}

// prints runs a command in a sandbox, and compares its stdout.
func (a *checkedAPI) prints(token, sandbox, want string, body requestBody) {
	a.t.Helper()
	if result := fromJSON[jobs.Result](a.t, a.send(token, 200, "POST"+sandbox+"/exec", body)); result.Status != jobs.Completed || result.Stdout != want {
		a.t.Errorf("%s: got %+v, want the output %q", body.text, result, want)
	}
}

// start streams a command in demo with its input open, and returns once it has printed a line.
func (a *checkedAPI) start(protocol func(*http.Protocols), token string, e jobs.Exec) *command {
	a.t.Helper()
	s := a.open(protocol, token, 200, "POST"+demo+"/exec?stream=true", toJSON(a.t, e)+"\n")
	c := &command{s, next[api.ExecLine](s).ID}
	c.await("\n")
	return c
}

type command struct {
	*stream
	id string
}

// await reads output until that has a text.
func (c *command) await(text string) {
	c.a.t.Helper()
	for output := ""; !strings.Contains(output, text); {
		output += string(next[api.ExecLine](c.stream).Data)
	}
}

func (a *checkedAPI) runCommands(token string) {
	const exec = "POST" + demo + "/exec"
	t := a.t
	a.prints(token, demo, "hello\n", jsonBody(a.example("Exec")))
	a.prints(token, demo, "/tmp\n", jsonBody(`{"code": "pwd", "language": "sh", "cwd": "/tmp", "context": {"n": 1}}`))
	a.prints(token, demo, "one two", bytesBody(`{"command": ["cat"], "stdin": "one "}`+"\ntwo"))
	a.send(token, 400, exec, jsonBody(`{"code": "pwd"}`))
	a.send(token, 400, exec+"?stream=true", jsonBody(`{"shell": "true", "unknown": 1}`))

	// streamed sums the lines up.
	streamed := func(request string) (got string) {
		for text := range strings.Lines(a.send(token, 200, exec+"?stream=true", jsonBody(request))) {
			switch line := fromJSON[api.ExecLine](t, text); {
			case line.ID != "":
				got += "<id>"
			case line.Result != nil:
				got += "<" + string(line.Result.Status) + line.Result.Stdout + line.Result.Stderr + ">"
			default:
				got += string(line.Data)
			}
		}
		return got
	}
	for request, want := range map[string]string{
		`{"shell": "echo oops >&2; exit 3"}`:                    "<id>oops\n<failed>",
		`{"shell": "printf 0123456789", "max_output_bytes": 4}`: "<id>01\n[... 6 bytes omitted ...]\n89<completed>",
		`{"shell": "true", "user": "root"}`:                     "<denied>",
		`{"code": "import subprocess", "language": "python"}`:   "<denied>",
	} {
		if got := streamed(request); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func (a *checkedAPI) useTerminal(protocol func(*http.Protocols), token string) {
	c := a.start(protocol, token, jobs.Exec{Shell: "echo ready; while read _; do stty size; done", Terminal: &jobs.Window{Rows: 1, Columns: 2}})
	c.write("\n")
	c.await("1 2")
	window := "POST" + demo + "/execs/" + c.id + "/window"
	a.send(token, 400, window, jsonBody(`{"rows": -1}`))
	a.send(token, 200, window, jsonBody(a.example("Window")))
	c.write("\n")
	c.await("24 80")
	if rest := c.finish(); !strings.Contains(rest, `"status":"completed"`) {
		a.t.Errorf("the end of the input gave %s", rest)
	}
	a.send(token, 404, "POST"+demo+"/execs/0/window", jsonBody(a.example("Window")))
}

func (a *checkedAPI) moveFiles(token string) {
	const file, archive = demo + "/file?path=", demo + "/archive?path="
	t := a.t
	a.send(token, 200, "PUT"+file+"src/run&executable=true&user=nobody", bytesBody("#!/bin/sh\necho ran\n"))
	a.prints(token, demo, "ran\n", jsonBody(`{"command": ["src/run"]}`))
	a.send(token, 200, "PUT"+file+"src/empty", bytesBody(""))
	packed := a.call(token, 200, "GET"+archive+"src&user=nobody")
	var names []string
	for entries := tar.NewReader(strings.NewReader(packed)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		names = append(names, header.Name)
	}
	if got := strings.Join(names, " "); got != "./ empty run" || !strings.HasSuffix(packed, strings.Repeat("\x00", 1024)) {
		t.Errorf("the archive has %s, or lacks its end", got)
	}
	a.send(token, 200, "PUT"+archive+"/tmp&name=copy&user=nobody", requestBody{"application/x-tar", packed})
	if got := a.call(token, 200, "GET"+file+"/tmp/copy/run&user=nobody"); got != "#!/bin/sh\necho ran\n" {
		t.Errorf("the copy has %q", got)
	}

	a.refuse(token, 400, api.CodeInvalidPath, "GET"+file, requestBody{})
	a.refuse(token, 400, api.CodeInvalidPath, "PUT"+archive+"x", bytesBody("no archive"))
	a.refuse(token, 403, api.CodePermission, "PUT"+file+"/usr/x", bytesBody("x"))
	a.refuse(token, 403, api.CodeRefused, "GET"+file+"src/run&user=root", requestBody{})
	a.refuse(token, 404, api.CodeNoFile, "GET"+archive+"missing", requestBody{})
	a.refuse(token, 409, api.CodeIsFolder, "GET"+file+"src", requestBody{})
	a.refuse(token, 409, api.CodeIsFolder, "PUT"+file+"src", bytesBody("x"))
	a.open(http2, token, 411, "PUT"+file+"x", "no length").finish()
	var huge strings.Builder
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 2 << 30}))
	a.refuse(token, 507, api.CodeNoSpace, "PUT"+archive+"x", bytesBody(huge.String()))

	a.prints(token, demo, "", jsonBody(`{"shell": "mkdir cut; head -c 200000 /dev/zero > cut/a; touch cut/b; chmod 0 cut/b"}`))
	for _, protocol := range []func(*http.Protocols){http1, http2} {
		cut := a.open(protocol, token, 200, "GET"+archive+"cut")
		if !strings.HasSuffix(cut.finish(), "!") {
			t.Error("an archive that was cut short lacks its mark")
		}
		if problem := fromJSON[api.Problem](t, cut.response.Trailer.Get("Sbx-Problem")); problem.Code != api.CodePermission {
			t.Errorf("the trailer has %+v", problem)
		}
	}
}

func (a *checkedAPI) forward(protocol func(*http.Protocols), token string) {
	const port = "POST" + demo + "/ports/"
	const echo = `$| = 1; $l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 1, ReuseAddr => 1) or die $!;
		print "ready\n"; $c = $l->accept; print $c uc while <$c>; print $c "bye"`
	a.call(token, 200, port+"0")
	a.call(token, 400, port+"65536")
	a.refuse(token, 409, api.CodeNoListener, port+"8000", requestBody{})
	server := a.start(protocol, token, jobs.Exec{Command: []string{"perl", "-MIO::Socket::INET", "-e", echo}})
	conn := a.open(protocol, token, 200, port+"8000", "")
	conn.write("ping\n")
	if got := conn.line() + conn.finish(); got != "PING\nbye" {
		a.t.Errorf("the connection gave %q", got)
	}
	server.finish()
}

func (a *checkedAPI) callTool(token string) {
	const id, toolbox = "aaaaaaaaaaaa", "00112233445566778899aabbccddeeff"
	const sandbox = " /v1/sandboxes/" + id
	t := a.t
	a.call(token, 400, "GET /v1/toolboxes/short/calls")
	a.send(token, 400, "PUT /v1/calls/any", jsonBody(`{"unknown": 1}`))
	a.send(token, 404, "PUT /v1/calls/a.b", jsonBody(`{}`))
	calls := a.open(http1, token, 200, "GET /v1/toolboxes/"+toolbox+"/calls")
	if first := calls.line(); first != "{}\n" {
		t.Errorf("the first line is %s", first)
	}
	a.send(token, 200, "PUT"+sandbox, jsonBody(`{"capability": {"tool_allowlist": ["add"]}, "toolbox": {"id": "`+toolbox+`", "tools": [{"name": "add"}]}}`))
	a.refuse(token, 403, api.CodeRefused, "POST"+sandbox+"/ports/0", requestBody{})
	// Without curl, no call would ever come.
	if result := fromJSON[jobs.Result](t, a.send(token, 200, "POST"+sandbox+"/exec", jsonBody(`{"command": ["curl", "--version"]}`))); result.Status != jobs.Completed {
		testbed.Without(t, "the sandbox needs curl: %s", result.Message)
	}
	for answer, want := range map[string]string{a.example("ToolAnswer"): `{"sum":3}` + "\n200", `{"error": "no"}`: `{"error":"no"}` + "\n422"} {
		e := jobs.Exec{Shell: `echo calling; curl -sS -w '%{http_code}' -d '[1, 2]' "$SBX_TOOLS_URL/add" > answer`}
		caller := a.open(http1, token, 200, "POST"+sandbox+"/exec?stream=true", toJSON(t, e))
		call := next[wire.ToolCall](calls)
		if call.Tool != "add" || call.Sandbox != id || string(call.Arguments) != "[1,2]" {
			t.Errorf("the call is %+v", call)
		}
		a.send(token, 200, "PUT /v1/calls/"+call.ID, jsonBody(answer))
		caller.finish()
		if got := a.call(token, 200, "GET"+sandbox+"/file?path=answer"); got != want {
			t.Errorf("the sandbox got %q, want %q", got, want)
		}
	}
	calls.close()
	a.call(token, 200, "DELETE"+sandbox)
}

func (a *checkedAPI) saveAndRestore(creator, other string) {
	const saved, restore, twin = " /v1/checkpoints/saved", "POST" + demo + "/restore", " /v1/sandboxes/0123bbbbbbbb"
	a.call(creator, 404, "GET"+saved)
	a.call(creator, 400, "GET /v1/checkpoints/-")
	a.send(creator, 400, "PUT"+saved, jsonBody(`{}`))
	a.send(creator, 404, restore, jsonBody(`{"checkpoint": "saved"}`))
	a.refuse(creator, 404, api.CodeNoSandbox, "PUT"+saved, jsonBody(`{"sandbox_id": "missing"}`))
	a.send(creator, 200, "PUT"+saved, jsonBody(a.example("Saving")))
	a.send(creator, 409, "PUT"+saved, jsonBody(a.example("Saving")))
	a.send(creator, 200, "PUT"+demo+"/file?path=state", bytesBody("before"))
	a.send(creator, 200, "PUT"+saved, jsonBody(`{"sandbox_id": "demo", "replace": true}`))
	a.call(other, 200, "GET"+saved)
	a.call(other, 200, "GET /v1/checkpoints")

	running := a.start(http2, creator, jobs.Exec{Shell: "echo after > state; echo ready; cat"})
	a.send(creator, 200, restore, jsonBody(`{"checkpoint": "saved"}`))
	if last := next[api.ExecLine](running.stream); last.Problem == nil || last.Problem.Code != api.CodeInterrupted {
		a.t.Errorf("the stream of a restored sandbox ends with %+v", last)
	}
	running.finish()
	a.prints(creator, demo, "before", jsonBody(`{"command": ["cat", "state"]}`))

	a.send(other, 200, "PUT"+twin, jsonBody(`{"from": "saved"}`))
	a.prints(other, twin, "hello before\n", jsonBody(`{"shell": "echo $GREETING $(cat state)"}`))
	a.call(other, 409, "GET /v1/sandboxes/0123")
}
