package azuretest

import (
	"bytes"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"sbx/internal/testbed"
)

func TestMicrosoftsClientWorksAgainstTheFake(t *testing.T) {
	const python = "../../bin/clients/bin/python"
	s := Start(t)
	if exec.Command(python, "-c", "import azure.containerapps.sandbox").Run() != nil {
		testbed.Without(t, "this test needs `make clients`")
	}
	s.Host("www.example.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	s.Behave(Quirks{SlowLooks: 3, PageSize: 2})
	s.Inject(
		Fault{Call: Create, Status: http.StatusTooManyRequests, RetryAfter: "1", Times: 1},
		Fault{Call: List, Status: http.StatusServiceUnavailable, Times: 2},
		Fault{Call: WriteFile, Status: http.StatusForbidden, Times: 1},
	)
	var stderr bytes.Buffer
	client := exec.CommandContext(t.Context(), python, "testdata/makers.py", s.URL, s.CAFile, Token, Subscription, ResourceGroup, SandboxGroup)
	client.Stderr = &stderr
	got, err := client.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	const want = `{"decisions": [["www.example.test/page"], ["other.test/page"]], ` +
		`"failures": ["404 FileNotFound", "401 Unauthorized", "400 InvalidRequest", "404 SandboxNotFound"], "fetched": ["418", "403"], ` +
		`"listed": [3, 4], "ran": [3, "0\n256\n", "problem\n"], "same bytes": true, "same policy": true, "state": "Running"}`
	if strings.TrimSpace(string(got)) != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if creates, lists, left := s.Calls(Create), s.Calls(List), s.Sandboxes(); creates != 6 || lists != 6 || len(left) > 0 {
		t.Errorf("%d creates and %d lists left %v", creates, lists, left)
	}
}
