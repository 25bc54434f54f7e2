package gateway

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/internal/wire"
	"sbx/internal/worker/internal/audit"
	"sbx/jobs"
)

// callEcho returns the answer to a call, and the arguments if they reached the tool.
func callEcho(t *testing.T, arguments string) (reply *httptest.ResponseRecorder, got []byte) {
	c := capability.Default()
	c.ToolAllowlist = []string{"echo"}
	g := &Gateway{shared: &Shared{}, Trail: audit.New(t.Context(), audit.Config{Log: slog.New(slog.DiscardHandler)})}
	g.job = Job{Job: &jobs.Job{Capability: c}, Toolbox: Toolbox{
		Toolbox: &jobs.Toolbox{Tools: []jobs.Tool{{Name: "echo"}}},
		Call: func(_ context.Context, call wire.ToolCall) (wire.ToolAnswer, error) {
			got = call.Arguments
			return wire.ToolAnswer{Result: call.Arguments}, nil
		},
	}}
	bench, err := newWorkbench(g)
	if err != nil {
		t.Fatal(err)
	}
	reply = httptest.NewRecorder()
	bench.serve(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(arguments)), "echo")
	return reply, got
}

// Arguments that cannot be delivered would make the tool unavailable, and so spare a failing job its score.
func TestArgumentsThatCouldNotBeDeliveredAreRefused(t *testing.T) {
	text := func(letter string, n int) string { return `"` + strings.Repeat(letter, n-2) + `"` }
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for name, c := range map[string]struct {
		arguments string
		status    int
	}{
		"the largest":         {text("<", 512<<10), 200},
		"a byte more":         {text("x", 512<<10+1), 413},
		"larger once written": {text("\xff", 512<<10), 413},
		"the deepest":         {nested(200), 200},
		"a level more":        {nested(201), 400},
	} {
		if reply, got := callEcho(t, c.arguments); reply.Code != c.status || (got != nil) != (c.status == 200) {
			t.Errorf("%s: got %d %.100s, and the tool %d bytes", name, reply.Code, reply.Body, len(got))
		}
	}
}

// FuzzArguments checks that a tool gets only JSON, which a second reading leaves as it is.
func FuzzArguments(f *testing.F) {
	for _, arguments := range []string{``, `{"a":1,"a":2}`, `[1e999,-0,"\ud800<\u2028"]`, `{} {}`, "\"\xff\""} {
		f.Add(arguments)
	}
	f.Fuzz(func(t *testing.T, arguments string) {
		reply, got := callEcho(t, arguments)
		if !json.Valid(reply.Body.Bytes()) || (reply.Code == 200) != json.Valid(got) {
			t.Fatalf("got %d %q, and the tool %q", reply.Code, reply.Body, got)
		}
		if _, again := callEcho(t, string(got)); got != nil && string(again) != string(got) {
			t.Errorf("%q became %q", got, again)
		}
	})
}
